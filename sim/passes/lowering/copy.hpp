#pragma once

#include <algorithm>

#include "sim/passes/lowering_context.hpp"

namespace layersim::lowering {

/// Writes the last input into the first, whose other elements it neither reads nor writes.
inline TensorId add_in_place_scatter(LoweringContext& context) {
    Program& program = context.program;
    const std::vector<TensorId>& inputs = context.collect_inputs();
    const Tensor destination = program[inputs.front()];
    const double updated_elements = std::min(program[inputs.back()].elements, destination.elements);
    const TensorId output = program.add_elementwise({destination.elements, destination.type, Derivative::gather,
                                                     Elementwise::Kind::copy, Elementwise::Access::gather, 0, true},
                                                    inputs);
    Elementwise& kernel = get_last_elementwise(program);
    kernel.elements = updated_elements;
    kernel.read_bytes -= program.read_bytes(inputs.front());
    kernel.write_bytes = updated_elements * get_element_bytes(destination.type);
    program.instructions.back().pointwise = false;
    return output;
}

inline TensorId lower(const CopyOp& op, LoweringContext& context) {
    using enum CopyOp::Kind;
    if (op.in_place) return add_in_place_scatter(context);
    Program& program = context.program;
    const Shape& shape = context.output_shape();
    const double elements = shape.elements();
    const bool autocasts_to_fp32 = op.kind == scan || op.kind == resize || op.kind == interpolate;
    const DataType type = context.get_output_type(autocasts_to_fp32 ? AutocastPolicy::fp32 : AutocastPolicy::promote);
    if (op.kind == fill || context.layer().inputs.empty()) return program.add_zeros(elements, type);
    if (context.layer().free_in[context.options.layout]) {
        return program.add_view(context.get_input(), elements, Derivative::identity);
    }
    if (op.kind == pad && context.options.framework->fills_before_padding) {
        program.add_zeros(elements, type);
    }

    ElementwiseSpec spec{elements, type, Derivative::linear, Elementwise::Kind::copy, Elementwise::Access::strided, 0};
    if (op.kind == copy) {
        spec.derivative = Derivative::identity;
        spec.access = context.get_access();
    } else if (op.kind == interpolate) {
        spec.kind = Elementwise::Kind::interpolation;
    } else if (op.kind == gather || op.kind == scatter || op.kind == sort) {
        spec.derivative = Derivative::gather;
        spec.access = Elementwise::Access::gather;
    }
    std::vector<TensorId>& operands = context.collect_inputs();
    // A scan converts while it reads, but an upsampling takes a cast input.
    if (op.kind == resize || op.kind == interpolate) operands[0] = context.add_autocast(operands[0], type);
    const TensorId output = program.add_elementwise(spec, operands);
    Elementwise& kernel = get_last_elementwise(program);
    if (op.kind == interpolate && context.get_layout() == Layout::nchw) kernel.row_elements = shape.elements(2);
    if (op.kind == gather) kernel.read_bytes = program[output].bytes();
    program.instructions.back().pointwise = op.kind != scan && op.kind != sort && op.kind != scatter;
    return output;
}

}  // namespace layersim::lowering
