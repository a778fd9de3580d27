#pragma once

#include "sim/passes/lowering_context.hpp"

namespace layersim::lowering {

inline TensorId lower(const InputOp& /*op*/, LoweringContext& context) {
    const Layer& layer = context.layer();
    // An input of each repeated block is state that an earlier step left for it.
    const MemoryKind kind = layer.count > 1 ? MemoryKind::cache : MemoryKind::activations;
    const DataType type = layer.dtype.value_or(context.numerics().activations);
    return context.program.add_persistent(context.output_shape().elements(), type, kind);
}

}  // namespace layersim::lowering
