#pragma once

#include "sim/passes/lowering_context.hpp"

namespace layersim::lowering {

inline TensorId lower(const WeightOp& op, LoweringContext& context) {
    const Layer& layer = context.layer();
    const DataType type = layer.weight_dtype.value_or(layer.dtype.value_or(context.numerics().weights));
    const TensorId weight = context.add_weight(context.output_shape().elements(), type, op.trainable);
    return weight != kNone ? weight : context.program.add_tensor(0, type);
}

}  // namespace layersim::lowering
