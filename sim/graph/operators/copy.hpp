#pragma once

#include "sim/graph/operator_interface.hpp"
#include "sim/graph/stride_context.hpp"
#include "sim/graph/window.hpp"

namespace layersim {

/// A kernel that moves data. Its output has the layer's explicit shape, or else the shape of its first input.
struct CopyOp {
    /// `fill` reads nothing. `gather` reads only as much of its first input as it writes.
    /// `resize` takes the nearest pixel, and `interpolate` blends several.
    enum class Kind : std::uint8_t { copy, pad, resize, repeat, gather, scatter, fill, scan, sort, interpolate };

    Kind kind = Kind::copy;
    std::int64_t scale = 1;  ///< Of the spatial axes, for a resize with no explicit shape.
    /// A scatter that overwrites its first input with its last, and so touches only as many elements as that has.
    bool in_place = false;

    static constexpr auto kKindMember = &CopyOp::kind;
    static constexpr auto kTypeNames = std::to_array<std::string_view>(
        {"copy", "pad", "resize", "repeat", "gather", "scatter", "fill", "scan", "sort", "interpolate"});

    void visit_fields(auto& field) {
        field("scale", scale);
        field("in_place", in_place);
    }

    static ExplicitShapeRole get_explicit_shape_role() { return ExplicitShapeRole::optional_attribute; }

    [[nodiscard]] Shape infer_shape(const ShapeContext& context) const {
        if (context.input_count() == 0 && kind == Kind::fill) return context.get_explicit_shape();
        Shape output = context.get_input();
        if (in_place && (kind != Kind::scatter || context.input_count() < 2)) {
            throw InputError("in_place applies only to a scatter whose inputs include a destination and the updates");
        }
        if (context.has_explicit_shape()) return context.get_explicit_shape();
        require_positive("scale", scale);
        for (std::size_t axis = kFirstSpatialAxis; axis < output.rank(); ++axis) {
            if (output[axis] > kMaxElements / scale) {
                throw InputError("input size {} at scale {} is too large: the limit is 2^53", output[axis], scale);
            }
            output[axis] *= scale;
        }
        return output;
    }

    void propagate_strides(StrideContext& context) const {
        if (context.inputs.empty()) return;
        const StridedShape& input = context.inputs[0];
        const Shape shape = context.output.shape;
        if (in_place && input.shape == shape) {
            context.output = input;
        } else if (context.format != MemoryFormat::preserve) {
            context.output = make_dense_image(shape, context.format == MemoryFormat::channels_last);
        } else if (kind == Kind::copy && input.shape.rank() == shape.rank()) {
            context.output = input.make_dense_like(shape);
        } else if (kind == Kind::pad) {
            context.output = make_dense_image(shape, input.has_channels_innermost());
        } else if (kind == Kind::resize || kind == Kind::interpolate) {
            context.require_dense_image(input.has_channels_innermost());
        }
        context.record_access();
    }
};

}  // namespace layersim
