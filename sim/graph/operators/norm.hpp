#pragma once

#include "sim/graph/operator_interface.hpp"
#include "sim/graph/stride_context.hpp"

namespace layersim {

struct NormOp {
    /// `scale` is Caffe's: a factor and a shift for each channel, with no statistics.
    enum class Kind : std::uint8_t { batch, layer, rms, group, instance, local_response, scale };

    Kind kind = Kind::batch;
    std::int64_t axis = -1;   ///< Layer and RMS norms normalize this axis and all after it.
    std::int64_t groups = 1;  ///< Of a group norm.
    bool weight = true;
    bool bias = true;  ///< Ignored by an RMS norm, which has no bias.

    static constexpr auto kKindMember = &NormOp::kind;
    static constexpr auto kTypeNames = std::to_array<std::string_view>(
        {"batch_norm", "layer_norm", "rms_norm", "group_norm", "instance_norm", "local_response_norm", "scale"});

    /// The other kinds have parameters for each channel.
    [[nodiscard]] bool normalizes_trailing_axes() const { return kind == Kind::layer || kind == Kind::rms; }

    void visit_fields(auto& field) {
        field("axis", axis);
        field("groups", groups, kind == Kind::group ? FieldPresence::required : FieldPresence::optional);
        field("weight", weight);
        field("bias", bias);
    }

    [[nodiscard]] Shape infer_shape(const ShapeContext& context) const {
        const Shape& input = context.get_input();
        const std::int64_t size = input[input.normalize_axis(normalizes_trailing_axes() ? axis : 1)];
        if (kind == Kind::group && (groups < 1 || size % groups != 0)) {
            throw InputError("{} groups do not divide {} channels", groups, size);
        }
        return input;
    }

    [[nodiscard]] ParameterCounts count_parameters(const Shape& input) const {
        if (kind == Kind::local_response) return {};
        const double size =
            normalizes_trailing_axes() ? input.elements(input.normalize_axis(axis)) : static_cast<double>(input[1]);
        return {.weights = weight ? size : 0,
                .biases = bias && kind != Kind::rms ? size : 0,
                .buffers = kind == Kind::batch ? 2 * size : 0};
    }

    void propagate_strides(StrideContext& context) const {
        StridedShape& input = context.inputs[0];
        if (kind == Kind::batch) return context.require_dense_image(input.has_channels_innermost());
        input = StridedShape::make_contiguous(input.shape);
        if (kind == Kind::group || kind == Kind::instance) context.record_layout(false);
    }
};

}  // namespace layersim
