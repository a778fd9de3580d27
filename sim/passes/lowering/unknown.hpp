#pragma once

#include <algorithm>
#include <cmath>

#include "models/op_cost.hpp"
#include "sim/passes/lowering_context.hpp"

namespace layersim::lowering {

/// Below this arithmetic intensity in FLOP/byte, an operator's declared FLOPs are elementwise work.
constexpr double kMinGemmIntensity = 16;

/// A cubic GEMM of `flops`, with an epilogue for any of `bytes` that its operands do not account for.
inline TensorId add_equivalent_gemm(LoweringContext& context, double flops, double bytes) {
    constexpr double kAlignment = 16;
    Program& program = context.program;
    const DataType type = context.get_output_type(AutocastPolicy::promote);
    const DataType requested_type = context.numerics().matmuls == DataType::tf32 ? DataType::tf32 : type;
    const double side = round_up(std::cbrt(flops / 2), kAlignment);
    Operator op{.descriptor = Matmul{.m = side, .n = side, .k = round_up(flops / (2 * side * side), kAlignment)},
                .type = context.get_compute_type(requested_type, type, type)};
    op.epilogue.read_bytes = std::max(0.0, bytes - compute_op_cost(op).bytes());

    const std::vector<TensorId>& inputs = context.collect_inputs();
    const double elements = context.output_shape().elements();
    TensorId output = program.add_tensor(elements, type);
    // Each of the two operands gets a backward GEMM, so that the backward pass has twice the FLOPs.
    Instruction& gemm = program.add(op, Derivative::by_operator, {inputs.front(), inputs.back()}, {output});
    gemm.flops = flops;
    gemm.estimated = true;
    if (inputs.size() > 2) output = program.add_view(output, elements, Derivative::identity);
    for (std::size_t index = 1; index + 1 < inputs.size(); ++index) program.add_read(inputs[index]);
    return output;
}

inline TensorId lower(const UnknownOp& op, LoweringContext& context) {
    Program& program = context.program;
    const DataType type = context.get_output_type(AutocastPolicy::promote);
    const double elements = context.output_shape().elements();
    const double flops =
        static_cast<double>(op.flops.fixed) + static_cast<double>(op.flops.per_sample) * context.options.batch;
    const std::vector<TensorId>& inputs = context.collect_inputs();
    double bytes = elements * get_element_bytes(type);
    for (const TensorId input : inputs) bytes += program.read_bytes(input);
    if (!inputs.empty() && flops > kMinGemmIntensity * bytes) return add_equivalent_gemm(context, flops, bytes);

    const TensorId output = program.add_elementwise({.elements = elements,
                                                     .type = type,
                                                     .derivative = Derivative::of_input,
                                                     .kind = Elementwise::Kind::copy,
                                                     .flops_per_element = flops / elements},
                                                    inputs);
    program.instructions.back().estimated = true;
    program.instructions.back().pointwise = false;
    return output;
}

}  // namespace layersim::lowering
