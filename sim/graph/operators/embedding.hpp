#pragma once

#include "sim/graph/operator_interface.hpp"

namespace layersim {

/// Indices [...] to [..., features].
struct EmbeddingOp {
    std::int64_t rows = 1;
    std::int64_t features = 1;

    static constexpr auto kTypeNames = std::to_array<std::string_view>({"embedding"});

    void visit_fields(auto& field) {
        field("rows", rows, FieldPresence::required);
        field("features", features, FieldPresence::required);
    }

    [[nodiscard]] Shape infer_shape(const ShapeContext& context) const {
        require_positive("rows", rows);
        Shape output = context.get_input();
        output.push_back(features);
        return output;
    }

    [[nodiscard]] ParameterCounts count_parameters(const Shape& /*input*/) const {
        return {.weights = static_cast<double>(rows) * static_cast<double>(features)};
    }
};

}  // namespace layersim
