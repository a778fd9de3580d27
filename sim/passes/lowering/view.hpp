#pragma once

#include "sim/passes/lowering_context.hpp"

namespace layersim::lowering {

inline TensorId lower(const ViewOp& op, LoweringContext& context) {
    Program& program = context.program;
    const TensorId input = context.get_input();
    const double elements = context.output_shape().elements();
    const bool is_partial = op.kind == ViewOp::Kind::slice && elements < program[input].elements;
    const TensorId view = program.add_view(input, elements, is_partial ? Derivative::slice : Derivative::identity);
    // Further inputs were written through the view, so their gradients flow through it too.
    for (std::size_t index = 1; index < context.layer().inputs.size(); ++index) {
        program.add_read(context.get_input(index));
    }
    return view;
}

}  // namespace layersim::lowering
