#pragma once

#include "sim/graph/operators/linear.hpp"

namespace layersim {

/// A linear layer with a weight matrix for each expert. Its input has one row for each token and selected expert:
/// [..., top_k, in_features] to [..., top_k, out_features].
struct ExpertsOp {
    std::int64_t experts = 1;
    std::int64_t top_k = 1;
    std::int64_t out_features = 1;
    std::int64_t in_features = 0;  ///< 0 to take it from the input.
    bool bias = false;

    static constexpr auto kTypeNames = std::to_array<std::string_view>({"experts"});

    void visit_fields(auto& field) {
        field("experts", experts, FieldPresence::required);
        field("top_k", top_k, FieldPresence::required);
        field("in_features", in_features);
        field("out_features", out_features, FieldPresence::required);
        field("bias", bias);
    }

    void resolve_attributes(const Shape& input) { in_features = input.back(); }

    [[nodiscard]] Shape infer_shape(const ShapeContext& context) const {
        require_positive("top_k", top_k);
        if (experts < top_k) throw InputError("top_k is {}, but must not exceed the {} experts", top_k, experts);
        return infer_projected_shape(context.get_input(), in_features, out_features);
    }

    [[nodiscard]] ParameterCounts count_parameters(const Shape& /*input*/) const {
        return count_projection_parameters(in_features, out_features, bias, static_cast<double>(experts));
    }
};

}  // namespace layersim
