#pragma once

#include "sim/graph/operator_interface.hpp"
#include "sim/graph/stride_context.hpp"

namespace layersim {

struct ReduceOp {
    enum class Function : std::uint8_t { sum, mean, max, variance, norm, argmax };

    Function function = Function::sum;
    Axes axes;  ///< Empty for all.
    bool keep_axes = false;

    static constexpr auto kKindMember = &ReduceOp::function;
    static constexpr auto kTypeNames =
        std::to_array<std::string_view>({"sum", "mean", "reduce_max", "variance", "vector_norm", "argmax"});

    void visit_fields(auto& field) {
        field("axes", axes);
        field("keep_axes", keep_axes);
    }

    /// A reduction that also returns indices has a larger output than its axes imply.
    static ExplicitShapeRole get_explicit_shape_role() { return ExplicitShapeRole::override; }

    [[nodiscard]] Shape infer_shape(const ShapeContext& context) const {
        const Shape& input = context.get_input();
        std::array<bool, kMaxRank> is_reduced{};
        is_reduced.fill(axes.empty());
        for (const std::int32_t axis : axes) is_reduced[input.normalize_axis(axis)] = true;
        Shape output;
        for (std::size_t axis = 0; axis < input.rank(); ++axis) {
            if (!is_reduced[axis] || keep_axes) output.push_back(is_reduced[axis] ? 1 : input[axis]);
        }
        return output;
    }

    static void propagate_strides(StrideContext& context) {
        context.record_layout(context.inputs[0].has_channels_innermost());
    }
};

}  // namespace layersim
