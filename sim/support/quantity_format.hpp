#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace layersim {

/// CSV and JSON print the plain number; the terminal and the page scale it and add the unit.
enum class Unit : std::uint8_t {
    text,
    category,          ///< One of a few words, such as a limiter, each with its own colour.
    count,             ///< 7,978,856
    number,            ///< 12.3
    time_us,           ///< 6.49 ms
    time_change_us,    ///< -120 µs
    bytes,             ///< 1.20 GiB
    flops,             ///< 5.67 GFLOP
    flops_per_second,  ///< 14.1 TFLOP/s
    bytes_per_second,  ///< 900 GB/s
    percent,           ///< 0.125 is 12.5%
    percent_change,    ///< 0.125 is +12.5%
    factor,            ///< 1.25×
};

constexpr bool is_numeric(Unit unit) { return unit != Unit::text && unit != Unit::category; }

/// The multiples in which a unit is shown, smallest first; none for a bare number.
struct Scale {
    struct Step {
        std::string_view prefix;
        double size;
    };
    std::span<const Step> steps{};
    std::string_view symbol{};
};

Scale get_scale(Unit unit);

/// Three significant digits and the unit, such as "6.49 ms".
std::string format_quantity(double number, Unit unit);

/// "1 layer", "1,200 layers"
std::string format_count(double count, std::string_view noun);

}  // namespace layersim
