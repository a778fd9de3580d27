#include "sim/scenario/quantity.hpp"

#include <array>
#include <charconv>
#include <cmath>
#include <optional>

#include "sim/support/error.hpp"
#include "sim/support/names.hpp"

namespace layersim {
namespace {

struct Suffix {
    std::string_view name;
    double factor;
};

/// A number of 0 or more, followed by one of the suffixes.
std::optional<double> parse_with_suffix(std::string_view text, std::span<const Suffix> suffixes) {
    text = trim_whitespace(text);
    double number = 0;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
    if (error != std::errc{} || number < 0) return std::nullopt;
    for (const Suffix& suffix : suffixes) {
        const double scaled = number * suffix.factor;
        if (is_same_name(trim_whitespace({end, text.end()}), suffix.name) && std::isfinite(scaled)) return scaled;
    }
    return std::nullopt;
}

constexpr std::array kNoSuffix{Suffix{"", 1}};

}  // namespace

std::int64_t parse_count(std::string_view parameter, std::string_view text, std::int64_t max) {
    const auto number = parse_with_suffix(text, kNoSuffix);
    if (!number || *number < 1 || *number > static_cast<double>(max) || *number != std::floor(*number)) {
        throw UsageError("{} must be a whole number from 1 to {}, not '{}'", parameter, max, make_excerpt(text));
    }
    return static_cast<std::int64_t>(*number);
}

std::size_t parse_choice(std::string_view parameter, std::string_view text, Names choices) {
    if (const auto index = find_name(text, choices)) return *index;
    throw UsageError("{}", format_unknown_name(parameter, text, choices));
}

double parse_nonnegative_number(std::string_view parameter, std::string_view text) {
    if (const auto number = parse_with_suffix(text, kNoSuffix)) return *number;
    throw UsageError("{} must be a number of 0 or more, such as 2.5, not '{}'", parameter, make_excerpt(text));
}

double parse_duration_us(std::string_view parameter, std::string_view text) {
    static constexpr auto kUnits = std::to_array<Suffix>({{"us", 1}, {"µs", 1}, {"ms", 1e3}, {"s", 1e6}, {"min", 6e7}});
    if (const auto time_us = parse_with_suffix(text, kUnits)) return *time_us;
    throw UsageError("{} must be a time with its unit (us, ms, s or min), such as 10ms, not '{}'", parameter,
                     make_excerpt(text));
}

std::int64_t parse_bytes(std::string_view parameter, std::string_view text) {
    // clang-format off
    static constexpr auto kUnits = std::to_array<Suffix>({
        {"", 1}, {"B", 1}, {"kB", 1e3}, {"MB", 1e6}, {"GB", 1e9}, {"KiB", 0x1p10}, {"MiB", 0x1p20}, {"GiB", 0x1p30}});
    // clang-format on
    constexpr double kMaxBytes = 0x1p50;
    const auto bytes = parse_with_suffix(text, kUnits);
    if (bytes && *bytes <= kMaxBytes) return static_cast<std::int64_t>(*bytes);
    throw UsageError("{} must be a size of up to 1 PiB, such as 512MiB or 1GB, not '{}'", parameter,
                     make_excerpt(text));
}

}  // namespace layersim
