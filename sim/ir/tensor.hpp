#pragma once

#include <cstdint>
#include <initializer_list>
#include <limits>
#include <span>

#include "sim/graph/layer.hpp"
#include "sim/ir/memory_kind.hpp"

namespace layersim {

using TensorId = std::uint32_t;
/// No tensor, or no instruction.
constexpr std::uint32_t kNone = std::numeric_limits<std::uint32_t>::max();

struct Tensor {
    double elements = 0;
    double copies = 1;             ///< Live at once: one for each repeated block that has its own.
    TensorId base = kNone;         ///< Itself, or the tensor that it is a view of.
    TensorId storage = kNone;      ///< The tensor that owns its memory, through views and in-place writes.
    LayerId referenced_until = 0;  ///< A Python variable keeps it live until this layer's forward pass has run.
    DataType type = DataType::fp32;
    MemoryKind kind = MemoryKind::activations;
    bool requires_grad = false;
    bool persistent = false;   ///< It outlives the step: a weight, an input, an output.
    bool materialized = true;  ///< False where it never leaves a fused kernel, or is counted elsewhere.

    [[nodiscard]] double bytes() const { return elements * get_element_bytes(type); }
};

/// Tensor ids, from a braced list or a container.
class TensorIds : public std::span<const TensorId> {
public:
    using span::span;
    TensorIds(std::initializer_list<TensorId> ids) : span(ids.begin(), ids.size()) {}
};

}  // namespace layersim
