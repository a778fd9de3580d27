#pragma once

#include "sim/passes/lowering/norm.hpp"
#include "sim/passes/lowering_context.hpp"

namespace layersim::lowering {

inline TensorId lower(const SoftmaxOp& op, LoweringContext& context) {
    const Shape& shape = context.get_input_shape();
    const std::size_t axis = shape.normalize_axis(op.axis);
    const Normalization softmax = make_normalization(Normalization::Kind::softmax, shape, axis, axis + 1);
    const DataType type = context.get_output_type(AutocastPolicy::fp32);
    return context.add_operator({softmax, type, context.get_pass()}, {context.get_input()}, type);
}

}  // namespace layersim::lowering
