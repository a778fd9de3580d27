#pragma once

#include "sim/graph/operator_interface.hpp"

namespace layersim {

/// The cross entropy of the logits in its first input, as a scalar.
struct LossOp {
    static constexpr auto kTypeNames = std::to_array<std::string_view>({"loss"});

    static ExplicitShapeRole get_explicit_shape_role() { return ExplicitShapeRole::override; }

    static Shape infer_shape(const ShapeContext& context) {
        require_min_rank(context.get_input(), 1);
        return {};
    }
};

}  // namespace layersim
