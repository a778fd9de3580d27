#include "sim/support/quantity_format.hpp"

#include <array>
#include <charconv>
#include <cmath>
#include <limits>

#include "sim/support/format.hpp"

namespace layersim {
namespace {

constexpr double kMaxThreeDigitValue = 999.5;

/// Long tables call this for most cells, and to_chars takes a third of the time of a format string.
std::string format_fixed(double number, int decimals) {
    constexpr std::size_t kSignPointAndDecimals = 16;
    std::array<char, kSignPointAndDecimals + std::numeric_limits<double>::max_exponent10> digits{};
    return {digits.data(), std::to_chars(digits.begin(), digits.end(), number, std::chars_format::fixed, decimals).ptr};
}

/// 7,978,856
std::string format_integer(double number) {
    std::string digits = format_fixed(std::abs(number), 0);
    for (std::size_t end = digits.size(); end > 3; end -= 3) digits.insert(end - 3, 1, ',');
    return number < 0 ? '-' + digits : digits;
}

/// Three significant digits, or two decimals below 1.
std::string format_significant(double number) {
    const double size = std::abs(number);
    if (size == 0 || size >= kMaxThreeDigitValue) return format_integer(number);
    return format_fixed(number, size >= 99.95 ? 0 : size >= 9.995 ? 1 : 2);
}

/// In the smallest multiple that needs at most three digits before the point.
std::string format_scaled(double number, Scale scale) {
    const Scale::Step* step = scale.steps.data();
    while (step != &scale.steps.back() && std::abs(number) >= kMaxThreeDigitValue * step->size) ++step;
    std::string text = step->prefix.empty() ? format_integer(number) : format_significant(number / step->size);
    return text.append(" ").append(step->prefix).append(scale.symbol);
}

}  // namespace

Scale get_scale(Unit unit) {
    using Step = Scale::Step;
    static constexpr auto kTimes =
        std::to_array<Step>({{"µs", 1}, {"ms", 1e3}, {"s", 1e6}, {"min", 6e7}, {"h", 3.6e9}});
    static constexpr auto kDecimal =
        std::to_array<Step>({{"", 1}, {"k", 1e3}, {"M", 1e6}, {"G", 1e9}, {"T", 1e12}, {"P", 1e15}, {"E", 1e18}});
    static constexpr auto kBinary =
        std::to_array<Step>({{"", 1}, {"Ki", 0x1p10}, {"Mi", 0x1p20}, {"Gi", 0x1p30}, {"Ti", 0x1p40}, {"Pi", 0x1p50}});
    switch (unit) {
        case Unit::time_us:
        case Unit::time_change_us: return {kTimes, ""};
        case Unit::bytes: return {kBinary, "B"};
        case Unit::flops: return {kDecimal, "FLOP"};
        case Unit::flops_per_second: return {kDecimal, "FLOP/s"};
        case Unit::bytes_per_second: return {kDecimal, "B/s"};
        default: return {};
    }
}

std::string format_quantity(double number, Unit unit) {
    const double percent = std::round(1000 * number) / 10 + 0.0;  // Adding zero turns -0 into 0.
    switch (unit) {
        case Unit::count: return format_integer(number);
        case Unit::number: return std::abs(number) < 0.1 ? format_text("{:.3g}", number) : format_significant(number);
        case Unit::time_change_us:
            return format_text("{}{}", number > 0 ? "+" : "", format_scaled(number, get_scale(unit)));
        case Unit::percent: return format_fixed(percent, 1) + "%";
        case Unit::percent_change: return format_text("{}{}%", percent > 0 ? "+" : "", format_fixed(percent, 1));
        case Unit::factor: return format_significant(number) + "×";
        default: return format_scaled(number, get_scale(unit));
    }
}

std::string format_count(double count, std::string_view noun) {
    return format_text("{} {}{}", format_integer(count), noun, count == 1 ? "" : "s");
}

}  // namespace layersim
