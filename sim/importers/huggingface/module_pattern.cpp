#include "sim/importers/huggingface/module_pattern.hpp"

#include <fnmatch.h>

#include <regex>

#include "sim/support/format.hpp"

namespace layersim {
namespace {

constexpr std::size_t kMaxRegexLength = 512;

bool contains_components(std::string_view name, std::string_view components) {
    for (auto start = name.find(components); start != std::string_view::npos;
         start = name.find(components, start + 1)) {
        const std::size_t end = start + components.size();
        if ((start == 0 || name[start - 1] == '.') && (end == name.size() || name[end] == '.')) return true;
    }
    return false;
}

}  // namespace

struct ModulePattern::Regex : std::regex {
    using std::regex::basic_regex;
};

std::expected<ModulePattern, std::string> ModulePattern::parse(std::string text) {
    constexpr std::string_view kRegexPrefix = "re:";
    ModulePattern pattern;
    const bool has_prefix = text.starts_with(kRegexPrefix);
    if (!has_prefix && text.find_first_of(R"(\^$|()[]+?)") == std::string::npos) {
        if (text.ends_with('.')) text.pop_back();
        pattern.text_ = std::move(text);
        return pattern;
    }
    if (text.size() > kMaxRegexLength)
        return std::unexpected(format_text("the limit is {} characters", kMaxRegexLength));
    // Without the prefix, transformers ends the match at a component's end.
    const std::string expression =
        has_prefix ? text.substr(kRegexPrefix.size()) : format_text(R"((?:{})(?:\.|$))", text);
    try {
        // libstdc++'s breadth-first executor, which no expression can make backtrack exponentially.
        pattern.regex_ = std::make_shared<const Regex>(
            expression, std::regex::ECMAScript | std::regex::nosubs | std::regex_constants::__polynomial);
    } catch (const std::regex_error& error) {
        return std::unexpected(error.what());
    }
    return pattern;
}

bool ModulePattern::matches(const std::string& module_name) const {
    if (regex_) return std::regex_search(module_name, *regex_, std::regex_constants::match_continuous);
    if (!text_.contains('*')) return contains_components(module_name, text_);
    return fnmatch(text_.c_str(), module_name.c_str(), 0) == 0 ||
           fnmatch((text_ + ".*").c_str(), module_name.c_str(), 0) == 0;
}

}  // namespace layersim
