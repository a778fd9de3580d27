#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "hardware/data_type.hpp"

namespace layersim {

constexpr double kBitsPerByte = 8;

/// How a quantized linear layer stores its weights and multiplies them.
struct WeightFormat {
    static constexpr std::int64_t kPerChannel = 0;

    DataType type = DataType::int8;  ///< `int4` stands for every type of up to 4 bits, FP4 included.
    std::int64_t bits = 8;
    std::int64_t group_size = kPerChannel;  ///< Weights that share a scale.
    double scale_bytes = 0;                 ///< Of a group's scale and zero point. 0 for one scale in a tensor.
    std::optional<DataType> activations;    ///< The type that the layer's input is quantized to.

    [[nodiscard]] double compute_bytes_per_weight(std::int64_t in_features) const {
        return static_cast<double>(bits) / kBitsPerByte +
               scale_bytes / static_cast<double>(group_size == kPerChannel ? in_features : group_size);
    }
    bool operator==(const WeightFormat&) const = default;
};

constexpr WeightFormat kMxfp4{DataType::int4, 4, 32, 1, std::nullopt};

/// The linear layers of a block that a checkpoint may quantize, each in a format of its own.
enum class Projection : std::uint8_t {
    query,
    key,
    value,
    output,
    gate,
    up,
    down,
    query_down,  ///< These three are of latent attention.
    kv_down,
    kv_up,
    expert_gate_up,
    expert_down,
    shared_gate,
    shared_up,
    shared_down,
};
constexpr std::size_t kProjectionCount = static_cast<std::size_t>(Projection::shared_down) + 1;

/// By `Projection`; nullopt for a layer that is not quantized.
using BlockFormats = std::array<std::optional<WeightFormat>, kProjectionCount>;

}  // namespace layersim
