#include "sim/support/text.hpp"

#include <algorithm>

#include "sim/support/utf8.hpp"

namespace layersim {

bool contains_any(std::string_view text, std::initializer_list<std::string_view> substrings) {
    return std::ranges::any_of(substrings, [&](std::string_view substring) { return text.contains(substring); });
}

std::string to_lower(std::string_view text) {
    std::string lower(text);
    std::ranges::transform(lower, lower.begin(), [](char character) { return to_lower(character); });
    return lower;
}

std::string_view trim_whitespace(std::string_view text) {
    constexpr std::string_view kWhitespace = " \t\r\n";
    text.remove_prefix(std::min(text.find_first_not_of(kWhitespace), text.size()));
    return text.substr(0, text.find_last_not_of(kWhitespace) + 1);
}

std::string make_excerpt(std::string_view text) {
    // A character that the cut splits is invalid UTF-8, and is dropped.
    return make_printable(text.substr(0, kMaxExcerptLength)).append(text.size() > kMaxExcerptLength ? "..." : "");
}

std::vector<std::string_view> split_string(std::string_view text, std::string_view separators) {
    std::vector<std::string_view> parts;
    for (std::size_t end = 0; end != std::string_view::npos; text.remove_prefix(end + 1)) {
        end = text.find_first_of(separators);
        parts.push_back(trim_whitespace(text.substr(0, end)));
    }
    return parts;
}

std::string_view take_until(std::string_view& text, char terminator) {
    const std::string_view taken = text.substr(0, text.find(terminator));
    text.remove_prefix(std::min(text.size(), taken.size() + 1));
    return taken;
}

std::string_view take_line(std::string_view& text) {
    const auto* end = std::ranges::find_if(text, [](char character) { return character == '\n' || character == '\r'; });
    const std::string_view line(text.begin(), end);
    text.remove_prefix(line.size());
    text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<std::size_t>(1, text.size()));
    return line;
}

}  // namespace layersim
