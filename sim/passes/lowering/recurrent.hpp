#pragma once

#include <algorithm>

#include "sim/graph/parameters.hpp"
#include "sim/passes/lowering_context.hpp"

namespace layersim::lowering {

/// Elementwise operations of a recurrent cell for each gate's value: a sum, an activation and the state update.
constexpr double kCellFlopsPerGate = 4;

/// As cuDNN runs it: the inputs of all steps in one GEMM, then a GEMM and a cell kernel for each step.
inline TensorId lower(const RecurrentOp& op, LoweringContext& context) {
    Program& program = context.program;
    const Numerics& numerics = context.numerics();
    const DataType type = context.get_output_type(AutocastPolicy::lower_precision);
    const DataType compute_type = context.get_compute_type(numerics.convolutions, type, numerics.weights);
    const auto step_count = static_cast<double>(context.get_input_shape()[op.batch_first ? 1 : 0]);
    const auto batch = static_cast<double>(context.get_input_shape()[op.batch_first ? 0 : 1]);
    const auto hidden = static_cast<double>(op.hidden);
    const auto in_features = static_cast<double>(op.in_features);
    const double direction_count = op.bidirectional ? 2 : 1;
    const double gate_features = get_gate_count(op.cell) * hidden;
    const auto add_weight = [&](double elements) {
        return context.add_autocast(context.add_weight(elements, numerics.weights, true), type);
    };
    const TensorId sequence = context.add_autocast(context.get_input(), type);
    const TensorId input_weight = add_weight(direction_count * gate_features * in_features);
    const TensorId state_weight = add_weight(direction_count * gate_features * hidden);
    const TensorId bias = add_weight(count_parameters(context.network, context.layer_id()).biases);

    const Matmul input_gemm{.m = step_count * batch,
                            .n = direction_count * gate_features,
                            .k = in_features,
                            .trans_b = true,
                            .b_is_weight = true};
    const TensorId input_gates = program.add_tensor(input_gemm.m * input_gemm.n, type);
    program.add({.descriptor = input_gemm, .type = compute_type}, Derivative::by_operator, {sequence, input_weight},
                {input_gates});
    if (bias != kNone) program.add_read(bias);

    program.origin.region = program.add_loop_region(std::max(1.0, step_count));
    const Matmul state_gemm{
        .batch = direction_count, .m = batch, .n = gate_features, .k = hidden, .trans_b = true, .b_is_weight = true};
    const TensorId gates = program.add_tensor(input_gemm.m * input_gemm.n, type);
    program
        .add({.descriptor = state_gemm, .type = compute_type}, Derivative::by_operator, {input_gates, state_weight},
             {gates})
        .launch.dispatches = 0;
    const TensorId output = program.add_elementwise({.elements = context.output_shape().elements(),
                                                     .type = type,
                                                     .derivative = Derivative::of_input,
                                                     .kind = Elementwise::Kind::activation,
                                                     .flops_per_element = kCellFlopsPerGate * get_gate_count(op.cell)},
                                                    {gates});
    Instruction& cell = program.instructions.back();
    cell.launch.dispatches = cell.flops = 0;
    cell.pointwise = false;
    return output;
}

}  // namespace layersim::lowering
