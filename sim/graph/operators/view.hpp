#pragma once

#include "sim/graph/operator_interface.hpp"
#include "sim/graph/stride_context.hpp"

namespace layersim {

/// An alias of the first input's memory. It launches no kernel.
struct ViewOp {
    enum class Kind : std::uint8_t {
        identity,
        flatten,    ///< Keeps the first axis and merges the others.
        reshape,    ///< To the layer's explicit shape, which may have one `kInferredExtent`.
        transpose,  ///< By `order`.
        slice,      ///< Any subrange or strided window, with the layer's explicit shape.
        expand,     ///< Broadcast to the layer's explicit shape.
    };

    Kind kind = Kind::identity;
    Axes order;

    static constexpr auto kKindMember = &ViewOp::kind;
    static constexpr auto kTypeNames =
        std::to_array<std::string_view>({"identity", "flatten", "reshape", "transpose", "slice", "expand"});

    void visit_fields(auto& field) { field("order", order); }

    [[nodiscard]] ExplicitShapeRole get_explicit_shape_role() const {
        if (kind == Kind::reshape) return ExplicitShapeRole::checked_attribute;
        if (kind == Kind::slice || kind == Kind::expand) return ExplicitShapeRole::required_attribute;
        return ExplicitShapeRole::assertion;
    }

    [[nodiscard]] Shape infer_shape(const ShapeContext& context) const {
        const Shape& input = context.get_input();
        switch (kind) {
            case Kind::identity: break;
            case Kind::flatten: return {input[input.normalize_axis(0)], static_cast<std::int64_t>(input.elements(1))};
            case Kind::reshape: return infer_reshape(input, context.get_explicit_shape());
            case Kind::transpose: return infer_transpose(input);
            case Kind::slice: return context.get_explicit_shape();
            case Kind::expand: return broadcast_shapes(input, context.get_explicit_shape());
        }
        return input;
    }

    void propagate_strides(StrideContext& context) const {
        StridedShape& input = context.inputs[0];
        StridedShape& output = context.output;
        if (context.format != MemoryFormat::preserve) {
            input = make_dense_image(input.shape, context.format == MemoryFormat::channels_last);
        }
        if (kind == Kind::identity) {
            output = input;
        } else if (kind == Kind::transpose) {
            for (std::size_t axis = 0; axis < order.size(); ++axis) {
                output.strides[axis] = input.strides[static_cast<std::size_t>(order[axis])];
            }
        } else if (kind == Kind::reshape) {
            input = make_viewable(input, output.shape);
            output = input.try_view(output).value_or(output);
        } else {
            output = input.try_view(context.recorded_output).value_or(context.recorded_output);
        }
    }

private:
    static Shape infer_reshape(const Shape& input, const Shape& target) {
        Shape output = target;
        std::size_t inferred_axis = 0;
        while (inferred_axis < target.rank() && target[inferred_axis] != kInferredExtent.fixed) ++inferred_axis;
        if (inferred_axis < target.rank()) {
            output[inferred_axis] = 1;
            check_shape_size(output);
            const double divisor = output.elements();
            if (divisor > 0) output[inferred_axis] = static_cast<std::int64_t>(input.elements() / divisor);
        }
        if (output.elements() != input.elements()) {
            throw InputError("input shape {} ({} elements) {} the target shape {}", to_string(input),
                             static_cast<std::int64_t>(input.elements()),
                             inferred_axis < target.rank() ? "is not divisible by" : "differs in size from",
                             to_string(target));
        }
        return output;
    }

    [[nodiscard]] Shape infer_transpose(const Shape& input) const {
        Shape output;
        unsigned used_axes = 0;
        for (const std::int32_t axis : order) {
            const std::size_t index = input.normalize_axis(axis);
            used_axes |= 1U << index;
            output.push_back(input[index]);
        }
        if (order.size() != input.rank() || used_axes != (1U << input.rank()) - 1) {
            throw InputError("order must list each axis of input shape {} once", to_string(input));
        }
        return output;
    }
};

}  // namespace layersim
