#pragma once

#include "sim/passes/lowering/norm.hpp"
#include "sim/passes/lowering_context.hpp"

namespace layersim::lowering {

/// A log-softmax in fp32, then a gather of each row's target.
inline TensorId add_cross_entropy(LoweringContext& context, TensorId logits, const Shape& shape) {
    Program& program = context.program;
    const std::size_t class_axis = shape.rank() > 3 ? 1 : shape.rank() - 1;
    const Normalization softmax = make_normalization(Normalization::Kind::softmax, shape, class_axis, class_axis + 1);
    const TensorId upcast = program.add_cast(logits, DataType::fp32);
    const TensorId log_probabilities = program.add_tensor(shape.elements(), DataType::fp32);
    const Pass pass = context.is_recorded ? context.get_pass() : Pass::forward;
    program.add({.descriptor = softmax, .pass = pass}, Derivative::by_operator, {upcast}, {log_probabilities});
    const TensorId loss = program.add_tensor(1, DataType::fp32);
    const Reduction mean{.extent = softmax.outer * softmax.inner};
    program.add({.descriptor = mean}, Derivative::gather, {log_probabilities}, {loss});
    return loss;
}

inline TensorId lower(const LossOp& /*op*/, LoweringContext& context) {
    const Shape& shape = context.get_input_shape();
    return add_cross_entropy(context, context.get_input(), shape.rank() > 0 ? shape : Shape{1});
}

}  // namespace layersim::lowering
