#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "sim/support/names.hpp"

// Parsers of flag values. Each throws a UsageError that names `parameter`.

namespace layersim {

/// An integer from 1 to `max`.
std::int64_t parse_count(std::string_view parameter, std::string_view text, std::int64_t max);

/// The index of one of the choices.
std::size_t parse_choice(std::string_view parameter, std::string_view text, Names choices);

/// A finite number, 0 or more.
double parse_nonnegative_number(std::string_view parameter, std::string_view text);

/// "10ms", "250us", "1.5s". The unit is required.
double parse_duration_us(std::string_view parameter, std::string_view text);

/// "512MiB", "1GB", or a bare number of bytes.
std::int64_t parse_bytes(std::string_view parameter, std::string_view text);

}  // namespace layersim
