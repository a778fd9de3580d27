#pragma once

#include "sim/graph/parameters.hpp"
#include "sim/passes/lowering_context.hpp"

namespace layersim::lowering {

/// One kernel that reads `gathered_elements` of the layer's table at the first input's indices, and writes the output.
inline TensorId add_table_lookup(LoweringContext& context, double gathered_elements) {
    Program& program = context.program;
    const Layer& layer = context.layer();
    const Numerics& numerics = context.numerics();
    const DataType type = layer.dtype.value_or(numerics.activations);
    const TensorId table =
        context.add_weights(layer.weight_dtype.value_or(layer.dtype.value_or(numerics.weights))).weight;
    if (context.get_pass() != Pass::forward) {
        program.add_zeros(count_parameters(context.network, context.layer_id()).weights, type);
    }
    const TensorId output = program.add_elementwise({.elements = context.output_shape().elements(),
                                                     .type = type,
                                                     .derivative = Derivative::gather,
                                                     .kind = Elementwise::Kind::copy,
                                                     .access = Elementwise::Access::gather,
                                                     .flops_per_element = 0},
                                                    {table, context.get_input()});
    get_last_elementwise(program).read_bytes = gathered_elements * get_element_bytes(program[table].type);
    return output;
}

inline TensorId lower(const EmbeddingOp& /*op*/, LoweringContext& context) {
    return add_table_lookup(context, context.output_shape().elements());
}

}  // namespace layersim::lowering
