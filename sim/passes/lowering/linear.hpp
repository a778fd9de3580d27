#pragma once

#include "sim/passes/lowering/norm.hpp"
#include "sim/passes/lowering_context.hpp"

namespace layersim::lowering {

/// Multiplies the layer's input by its transposed weight and adds its bias. `matmul` gives the sizes.
inline TensorId add_projection(LoweringContext& context, Matmul matmul, bool folded_batch_norm = false) {
    const DataType type = context.get_output_type(AutocastPolicy::lower_precision);
    const LayerWeights weights = context.add_weights(context.get_gemm_weight_type());
    const TensorId input = context.add_autocast(context.get_input(), type);
    const TensorId weight = context.add_autocast(weights.weight, type);
    const bool has_batch_norm = restores_batch_norm(context, folded_batch_norm);
    const TensorId bias = has_batch_norm ? kNone : context.add_autocast(weights.bias, type);
    const DataType weight_type = weight != kNone ? context.program[weight].type : type;
    const DataType compute_type = context.get_compute_type(context.numerics().matmuls, type, weight_type);
    matmul.trans_b = true;
    matmul.bias = bias != kNone;
    matmul.b_is_weight = true;
    if (get_element_bytes(weight_type) < get_element_bytes(compute_type)) matmul.weight_type = weight_type;
    const TensorId output =
        context.add_operator({.descriptor = matmul, .type = compute_type}, {input, weight, bias}, type);
    return has_batch_norm ? add_restored_batch_norm(context, output, weights.bias) : output;
}

inline TensorId lower(const LinearOp& op, LoweringContext& context) {
    const Shape& output = context.output_shape();
    return add_projection(context,
                          {.m = output.elements(0, output.rank() - 1),
                           .n = static_cast<double>(op.out_features),
                           .k = static_cast<double>(op.in_features)},
                          op.folded_batch_norm);
}

}  // namespace layersim::lowering
