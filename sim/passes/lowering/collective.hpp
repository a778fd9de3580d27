#pragma once

#include <algorithm>

#include "sim/passes/lowering_context.hpp"

namespace layersim::lowering {

inline TensorId lower(const CollectiveOp& op, LoweringContext& context) {
    const TensorId input = context.get_input();
    const DataType type = context.program[input].type;
    const double elements = std::max(context.program[input].elements, context.output_shape().elements());
    const Collective collective{op.kind, static_cast<double>(op.gpus), elements * get_element_bytes(type)};
    return context.add_operator({.descriptor = collective, .type = type}, {input}, type);
}

}  // namespace layersim::lowering
