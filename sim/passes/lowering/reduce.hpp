#pragma once

#include <algorithm>

#include "sim/passes/lowering_context.hpp"

namespace layersim::lowering {

/// Splits the unreduced axes at the last reduced one. In NHWC, channels come after the pixels.
inline Reduction make_reduction(const ReduceOp& op, const Shape& input, double output_elements, Layout layout) {
    std::size_t last_axis = op.axes.empty() ? kMaxRank : 0;
    bool reduces_channels = op.axes.empty();
    for (const std::int32_t axis : op.axes) {
        last_axis = std::max(last_axis, input.normalize_axis(axis));
        reduces_channels |= input.normalize_axis(axis) == 1;
    }
    double inner = input.elements(last_axis + 1);
    if (layout == Layout::nhwc) inner = reduces_channels ? 1 : inner * static_cast<double>(input[1]);
    inner = std::max(1.0, inner);
    return {output_elements / inner, input.elements() / std::max(1.0, output_elements), inner};
}

inline TensorId lower(const ReduceOp& op, LoweringContext& context) {
    using enum ReduceOp::Function;
    Program& program = context.program;
    const DataType type = context.get_output_type(op.function == sum || op.function == norm ? AutocastPolicy::fp32
                                                                                            : AutocastPolicy::promote);
    const Reduction reduction =
        make_reduction(op, context.get_input_shape(), context.output_shape().elements(), context.get_layout());
    const TensorId output = program.add_reduction(reduction, context.get_input(), type);
    if (op.function != sum && op.function != mean) program.instructions.back().derivative = Derivative::of_input;
    return output;
}

}  // namespace layersim::lowering
