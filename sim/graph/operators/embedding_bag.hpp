#pragma once

#include "sim/graph/operator_interface.hpp"

namespace layersim {

/// Sums the table rows that each bag selects: indices [bags, bag_size] to [bags, features].
/// Indices of another rank need the layer's explicit shape.
struct EmbeddingBagOp {
    std::int64_t rows = 1;
    std::int64_t features = 1;

    static constexpr auto kTypeNames = std::to_array<std::string_view>({"embedding_bag"});

    void visit_fields(auto& field) {
        field("rows", rows, FieldPresence::required);
        field("features", features, FieldPresence::required);
    }

    static ExplicitShapeRole get_explicit_shape_role() { return ExplicitShapeRole::optional_attribute; }

    [[nodiscard]] Shape infer_shape(const ShapeContext& context) const {
        require_positive("rows", rows);
        const Shape& indices = context.get_input();
        if (indices.rank() == 2 && !context.has_explicit_shape()) return {indices[0], features};
        const Shape output = context.get_explicit_shape();
        if (output.rank() != 2 || output[1] != features) {
            throw InputError("explicit shape {} must be bags x {} features", to_string(output), features);
        }
        return output;
    }

    [[nodiscard]] ParameterCounts count_parameters(const Shape& /*input*/) const {
        return {.weights = static_cast<double>(rows) * static_cast<double>(features)};
    }
};

}  // namespace layersim
