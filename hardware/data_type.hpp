#pragma once

#include <array>
#include <cstdint>

#include "sim/support/names.hpp"

namespace layersim {

/// How values are stored and multiplied. `tf32` is stored as fp32 and multiplied on tensor cores.
enum class DataType : std::uint8_t { fp32, tf32, fp16, bf16, fp8, int8, int4, fp64, int32, int64, boolean };

inline Names get_names(DataType /*unused*/) {
    static constexpr auto kNames = std::to_array<std::string_view>(
        {"fp32", "tf32", "fp16", "bf16", "fp8", "int8", "int4", "fp64", "int32", "int64", "bool"});
    return kNames;
}

constexpr double get_element_bytes(DataType type) {
    constexpr std::array kBytes{4.0, 4.0, 2.0, 2.0, 1.0, 1.0, 0.5, 8.0, 4.0, 8.0, 1.0};
    return kBytes[static_cast<std::size_t>(type)];
}

constexpr bool is_half(DataType type) { return type == DataType::fp16 || type == DataType::bf16; }

/// The types that models are saved in before any quantization.
constexpr bool is_floating(DataType type) { return type == DataType::fp32 || type == DataType::fp64 || is_half(type); }

/// These have no gradient, and keep their type in every scenario.
constexpr bool is_index_or_mask(DataType type) {
    return type == DataType::int32 || type == DataType::int64 || type == DataType::boolean;
}

}  // namespace layersim
