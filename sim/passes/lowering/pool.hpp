#pragma once

#include "sim/passes/lowering_context.hpp"

namespace layersim::lowering {

inline TensorId lower(const PoolOp& op, LoweringContext& context) {
    const Shape& input_shape = context.get_input_shape();
    const Shape& shape = context.output_shape();
    const Window window =
        op.is_adaptive() ? make_adaptive_window(input_shape, shape) : make_window(op.window, input_shape, shape);
    const Pooling pool{op.kind, static_cast<double>(shape[0]), static_cast<double>(shape[1]), window};
    const DataType type = context.get_output_type(AutocastPolicy::promote);
    const TensorId output =
        context.add_operator({pool, type, context.get_pass(), context.get_layout()}, {context.get_input()}, type);
    if (op.kind == Pooling::Kind::max && context.options.framework->max_pool_saves_indices) {
        context.program.add_saved(shape.elements(), DataType::int64);  // The argmax indices, even in inference.
    }
    return output;
}

}  // namespace layersim::lowering
