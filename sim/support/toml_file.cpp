#include "sim/support/toml_file.hpp"

#include <cmath>
#include <sstream>

#include "sim/support/format.hpp"
#include "sim/support/text.hpp"

namespace layersim {
namespace {

/// toml++ limits the nesting of values but recurses once for each part of a dotted key, until the stack overflows.
void check_key_depth(std::string_view text, const std::string& path) {
    constexpr int kFreeDotsPerLine = 4;
    constexpr int kMaxExtraDots = 5000;
    int in_line = 0;
    int others = 0;
    for (const char character : text) {
        if (character == '\n') in_line = 0;
        if (character == '.' && ++in_line > kFreeDotsPerLine && ++others > kMaxExtraDots) {
            throw InputError("{}: dotted keys and lists exceed the limit of {} dots; shorten them", path,
                             kMaxExtraDots);
        }
    }
}

}  // namespace

TomlFile::TomlFile(std::string_view text, std::string path, int newest_version) : path_(std::move(path)) {
    check_key_depth(text, path_);
    try {
        root_ = toml::parse(text);
    } catch (const toml::parse_error& error) {
        throw InputError("{}:{}:{}: not valid TOML: {}; write each line as key = value, with text in quotes", path_,
                         error.source().begin.line, error.source().begin.column, error.description());
    }
    if (const toml::node* version = root_.get("format_version")) {
        if (number(*version, "format_version") > newest_version) {
            fail(*version, format_text("format_version is above {}; upgrade Layersim to read it", newest_version));
        }
    }
}

double TomlFile::number(const toml::node& node, std::string_view key) const {
    const auto value = node.value<double>();
    if (!value || !std::isfinite(*value)) {
        fail(node, format_text("{} must be a number, without quotes or a unit", make_excerpt(key)));
    }
    return *value;
}

std::string TomlFile::text(const toml::node& node, std::string_view key) const {
    if (!node.is_string()) fail(node, format_text("{} must be text in quotes", make_excerpt(key)));
    return node.as_string()->get();
}

const toml::table& TomlFile::table(const toml::node& node, std::string_view key) const {
    if (!node.is_table()) fail(node, format_text("{0} must be a table, such as [{0}]", make_excerpt(key)));
    return *node.as_table();
}

const toml::array& TomlFile::array(const toml::node& node, std::string_view key) const {
    if (!node.is_array()) fail(node, format_text("{} must be a list in square brackets", make_excerpt(key)));
    return *node.as_array();
}

void TomlFile::fail(const toml::node& node, const std::string& message) const {
    throw InputError("{}:{}: {}", path_, node.source().begin.line, message);
}

std::string quote_toml_string(const std::string& text) {
    std::ostringstream out;
    out << toml::toml_formatter(toml::value(text), toml::format_flags::allow_unicode_strings);
    return out.str();
}

}  // namespace layersim
