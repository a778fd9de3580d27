#pragma once

#include <cstdint>

#include "models/host/launch.hpp"
#include "sim/ir/tensor.hpp"

namespace layersim {

/// An index in execution order.
using InstructionId = std::uint32_t;

/// Whether an instruction is its layer's own work or was added by a pass. Each role has its own row in a prediction.
enum class InstructionRole : std::uint8_t { primary, cast, accumulate, loss, recompute, all_reduce, optimizer };

struct InstructionOrigin {
    LayerId layer = 0;
    LayerPass pass = LayerPass::forward;
    InstructionRole role = InstructionRole::primary;
    RegionId region = kRootRegion;
};

/// How the gradients of an instruction's inputs follow from that of its output.
enum class Derivative : std::uint8_t {
    none,
    identity,   ///< The same gradient, summed over any broadcast.
    slice,      ///< Copied into the matching slice of the input's gradient.
    concat,     ///< Each input gets a view of it.
    linear,     ///< One kernel that needs no saved tensor.
    of_input,   ///< One kernel that reads the input.
    of_output,  ///< One kernel that reads the last tensor written: the output, or a mask.
    product,    ///< The product rule: one kernel for each factor, which reads the other.
    power,
    gather,       ///< Scattered into zeros.
    by_operator,  ///< The operator's own backward passes.
};

struct Instruction {
    OpLaunch launch;  ///< `Program` sets its count and region from `origin.region`.
    InstructionOrigin origin;
    double flops = 0;  ///< Useful FLOPs of one execution: 0 for a cast or a bias.
    std::uint32_t first_operand = 0;
    std::uint32_t read_count = 0;
    std::uint32_t write_count = 0;
    InstructionId fused_into = kNone;
    Derivative derivative = Derivative::none;
    bool is_view = true;          ///< It has no operator.
    bool pointwise = false;       ///< Each output element needs only the matching inputs, so it can be fused.
    bool channels_first = false;  ///< Its broadcast operand varies along an outer axis, as channels do in NCHW.
    bool estimated = false;       ///< It has no cost model, and is timed by its bytes.

    [[nodiscard]] bool launches_kernel() const { return !is_view && fused_into == kNone; }
};

}  // namespace layersim
