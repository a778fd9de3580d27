#pragma once

#include <algorithm>

#include "sim/passes/lowering_context.hpp"

namespace layersim::lowering {

inline Matmul make_matmul(const MatmulOp& op, const Shape& a, const Shape& b, const Shape& output) {
    const MatmulOp::MatrixBatch a_matrices(a, op.trans_a, true);
    const MatmulOp::MatrixBatch b_matrices(b, op.trans_b, false);
    Matmul matmul{.m = static_cast<double>(a_matrices.rows),
                  .n = static_cast<double>(b_matrices.columns),
                  .k = static_cast<double>(a_matrices.columns),
                  .trans_a = op.trans_a,
                  .trans_b = op.trans_b};
    const double matrix_count = output.elements() / std::max(1.0, matmul.m * matmul.n);
    // With a single matrix B, the batch of A folds into the rows of one GEMM.
    const bool folds_batch = b.elements() == matmul.k * matmul.n && !op.trans_a;
    (folds_batch ? matmul.m : matmul.batch) *= matrix_count;
    return matmul;
}

inline TensorId lower(const MatmulOp& op, LoweringContext& context) {
    Program& program = context.program;
    const Numerics& numerics = context.numerics();
    const DataType type = context.get_output_type(AutocastPolicy::lower_precision);
    Matmul matmul = make_matmul(op, context.get_input_shape(0), context.get_input_shape(1), context.output_shape());
    matmul.b_is_weight = program[context.get_input(1)].kind == MemoryKind::weights;
    matmul.bias = context.layer().inputs.size() > 2;
    const TensorId a = context.add_autocast(context.get_input(0), type);
    const TensorId b = context.add_autocast(context.get_input(1), type);
    const TensorId bias = matmul.bias ? context.add_autocast(context.get_input(2), type) : kNone;

    const DataType requested_type = numerics.matmuls == DataType::tf32 || matmul.b_is_weight ? numerics.matmuls : type;
    const DataType b_type = matmul.b_is_weight ? numerics.gemm_weights.value_or(program[b].type) : type;
    const DataType compute_type = context.get_compute_type(requested_type, type, b_type);
    if (get_element_bytes(b_type) < get_element_bytes(compute_type)) {
        matmul.weight_type = program[program[b].storage].type = b_type;
    }
    const TensorId output = program.add_tensor(context.output_shape().elements(), type);
    program.add({.descriptor = matmul, .type = compute_type}, Derivative::by_operator, {a, b}, {output});
    if (matmul.bias) program.add_read(bias);
    return output;
}

}  // namespace layersim::lowering
