#include "sim/support/localized_number.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>
#include <string>

#include "sim/support/text.hpp"

namespace layersim {
namespace {

constexpr std::size_t kGroupDigits = 3;

/// After the other mark: an apostrophe, a space, a no-break space and a narrow one.
constexpr auto kGroupMarks = std::to_array<std::string_view>({".", ",", "'", " ", "\xC2\xA0", "\xE2\x80\xAF"});

std::size_t count_leading_digits(std::string_view text) {
    return static_cast<std::size_t>(std::ranges::find_if_not(text, is_digit) - text.begin());
}

}  // namespace

char infer_decimal_mark(std::string_view text) {
    const bool as_point = parse_localized_number(text, '.').has_value();
    const bool as_comma = parse_localized_number(text, ',').has_value();
    if (as_point == as_comma) return 0;
    return as_point ? '.' : ',';
}

std::optional<double> parse_localized_number(std::string_view text, char decimal_mark) {
    if (text.starts_with('+')) text.remove_prefix(1);
    std::string plain(text.substr(0, text.starts_with('-') ? 1 : 0));
    text.remove_prefix(plain.size());

    std::size_t digits = count_leading_digits(text);
    const bool may_group = digits >= 1 && digits <= kGroupDigits && text.front() != '0';
    while (true) {
        plain += text.substr(0, digits);
        text.remove_prefix(digits);
        const auto* mark = std::ranges::find_if(kGroupMarks, [&](auto group) { return text.starts_with(group); });
        if (mark == kGroupMarks.end() || mark->front() == decimal_mark) break;
        text.remove_prefix(mark->size());
        digits = count_leading_digits(text);
        if (!may_group || digits != kGroupDigits) return std::nullopt;
    }
    if (text.starts_with(decimal_mark)) {
        plain += '.';
        text.remove_prefix(1);
    }
    const auto value = parse_number<double>(plain += text);
    return value && std::isfinite(*value) ? value : std::nullopt;
}

}  // namespace layersim
