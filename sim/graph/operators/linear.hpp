#pragma once

#include "sim/graph/operator_interface.hpp"
#include "sim/graph/stride_context.hpp"

namespace layersim {

/// `input` with a last axis of `out_features`. Throws an InputError unless `in_features` is 0 or that axis's size.
inline Shape infer_projected_shape(Shape input, std::int64_t in_features, std::int64_t out_features) {
    require_min_rank(input, 1);
    if (in_features != 0 && input.back() != in_features) {
        throw InputError("feature mismatch: in_features is {}, but input shape {} has {} features", in_features,
                         to_string(input), input.back());
    }
    input.back() = out_features;
    return input;
}

inline ParameterCounts count_projection_parameters(std::int64_t in_features, std::int64_t out_features, bool bias,
                                                   double matrix_count = 1) {
    const double output_count = matrix_count * static_cast<double>(out_features);
    return {.weights = output_count * static_cast<double>(in_features), .biases = bias ? output_count : 0};
}

/// [..., in_features] to [..., out_features].
struct LinearOp {
    std::int64_t out_features = 1;
    std::int64_t in_features = 0;  ///< 0 to take it from the input.
    bool bias = false;
    bool folded_batch_norm = false;  ///< As in `ConvOp`.

    static constexpr auto kTypeNames = std::to_array<std::string_view>({"linear"});

    void visit_fields(auto& field) {
        field("in_features", in_features);
        field("out_features", out_features, FieldPresence::required);
        field("bias", bias);
        field("folded_batch_norm", folded_batch_norm);
    }

    void resolve_attributes(const Shape& input) { in_features = input.back(); }

    [[nodiscard]] Shape infer_shape(const ShapeContext& context) const {
        if (folded_batch_norm) require_min_rank(context.get_input(), 2);
        return infer_projected_shape(context.get_input(), in_features, out_features);
    }

    [[nodiscard]] ParameterCounts count_parameters(const Shape& /*input*/) const {
        return count_projection_parameters(in_features, out_features, bias);
    }

    static void propagate_strides(StrideContext& context) {
        context.inputs[0] = make_viewable_as_rows(context.inputs[0]);
    }
};

}  // namespace layersim
