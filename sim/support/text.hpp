#pragma once

#include <cctype>
#include <charconv>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace layersim {

constexpr std::size_t kMaxExcerptLength = 60;

constexpr bool is_digit(char character) { return character >= '0' && character <= '9'; }
constexpr bool starts_with_digit(std::string_view text) { return !text.empty() && is_digit(text.front()); }

bool contains_any(std::string_view text, std::initializer_list<std::string_view> substrings);

inline char to_lower(char character) { return static_cast<char>(std::tolower(static_cast<unsigned char>(character))); }
std::string to_lower(std::string_view text);
std::string_view trim_whitespace(std::string_view text);

/// Users' text as valid UTF-8 without control characters, truncated to fit a one-line message.
std::string make_excerpt(std::string_view text);

/// The trimmed substrings between any of the separators, empty ones included.
std::vector<std::string_view> split_string(std::string_view text, std::string_view separators);

/// These remove a prefix and its terminator from `text`, and return the prefix. A line ends in LF, CRLF or CR.
std::string_view take_until(std::string_view& text, char terminator);
std::string_view take_line(std::string_view& text);

/// Empty unless the whole text is one number that the type can hold.
template <class Number>
std::optional<Number> parse_number(std::string_view text) {
    Number value{};
    const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
    if (error != std::errc{} || end != text.end()) return std::nullopt;
    return value;
}

}  // namespace layersim
