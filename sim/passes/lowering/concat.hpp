#pragma once

#include <algorithm>

#include "sim/passes/lowering_context.hpp"

namespace layersim::lowering {

inline TensorId lower(const ConcatOp& /*op*/, LoweringContext& context) {
    Program& program = context.program;
    const std::vector<LayerId>& inputs = context.layer().inputs;
    const double elements = context.output_shape().elements();
    const DataType type = context.get_output_type(AutocastPolicy::promote);
    // An elided concat has each producer write directly into the output, unless another layer reads that producer too.
    const auto can_write_into_output = [&](LayerId id) {
        return !context.network[id].inputs.empty() && context.network.consumer_count(id) == 1;
    };
    if (context.options.framework->elides_concat && std::ranges::all_of(inputs, can_write_into_output)) {
        const TensorId output = program.add_tensor(elements, type);
        program.add_instruction(Derivative::concat, context.collect_inputs(), {output});
        return output;
    }
    const TensorId output = program.add_elementwise(
        {elements, type, Derivative::concat, Elementwise::Kind::concat, context.get_access(), 0},
        context.collect_inputs());
    get_last_elementwise(program).tensor_count = static_cast<double>(inputs.size());
    return output;
}

}  // namespace layersim::lowering
