#pragma once

#include "sim/graph/operator_interface.hpp"

namespace layersim {

/// An input of the network, with the layer's explicit shape.
struct InputOp {
    static constexpr auto kTypeNames = std::to_array<std::string_view>({"input"});
    static constexpr bool kIsSource = true;

    static ExplicitShapeRole get_explicit_shape_role() { return ExplicitShapeRole::required_attribute; }
    static Shape infer_shape(const ShapeContext& context) { return context.get_explicit_shape(); }
};

}  // namespace layersim
