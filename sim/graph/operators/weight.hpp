#pragma once

#include <tuple>

#include "sim/graph/operator_interface.hpp"

namespace layersim {

/// A parameter or constant that no other layer owns, such as a class token, with the layer's explicit shape.
struct WeightOp {
    bool trainable = true;
    std::optional<std::int64_t> shard_axis;  ///< The axis that tensor parallelism splits, if no layer reads the weight.

    static constexpr auto kTypeNames = std::to_array<std::string_view>({"weight"});
    static constexpr bool kIsSource = true;

    void visit_fields(auto& field) {
        field("trainable", trainable);
        field("shard_axis", shard_axis);
    }

    static ExplicitShapeRole get_explicit_shape_role() { return ExplicitShapeRole::required_attribute; }

    [[nodiscard]] Shape infer_shape(const ShapeContext& context) const {
        const Shape shape = context.get_explicit_shape();
        if (shard_axis) std::ignore = shape.normalize_axis(*shard_axis);
        return shape;
    }

    [[nodiscard]] ParameterCounts count_parameters(const Shape& shape) const {
        return trainable ? ParameterCounts{.weights = shape.elements()} : ParameterCounts{.buffers = shape.elements()};
    }
};

}  // namespace layersim
