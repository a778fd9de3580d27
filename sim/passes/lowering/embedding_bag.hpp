#pragma once

#include "sim/passes/lowering/embedding.hpp"
#include "sim/passes/lowering_context.hpp"

namespace layersim::lowering {

/// One kernel, which never materializes the selected rows.
inline TensorId lower(const EmbeddingBagOp& op, LoweringContext& context) {
    const double gathered_elements = context.get_input_shape().elements() * static_cast<double>(op.features);
    const TensorId output = add_table_lookup(context, gathered_elements);
    context.program.instructions.back().pointwise = false;
    return output;
}

}  // namespace layersim::lowering
