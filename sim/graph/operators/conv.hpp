#pragma once

#include "sim/graph/operator_interface.hpp"
#include "sim/graph/stride_context.hpp"
#include "sim/graph/window.hpp"

namespace layersim {

/// A convolution over one to three spatial axes. It owns its filter, unless that is its second input
/// (see `Layer::shares_weights`).
struct ConvOp {
    std::int64_t out_channels = 1;
    std::int64_t in_channels = 0;  ///< 0 to take it from the input.
    std::int64_t groups = 1;
    SlidingWindow window;
    bool bias = false;
    bool transposed = false;
    PerAxis output_pad;
    /// An export folded a batch norm into the filter and the bias. Training runs it as a separate operator again.
    bool folded_batch_norm = false;

    static constexpr auto kTypeNames = std::to_array<std::string_view>({"conv"});

    void visit_fields(auto& field) {
        field("in_channels", in_channels);
        field("out_channels", out_channels, FieldPresence::required);
        window.visit_fields(field, FieldPresence::required);
        field("groups", groups);
        field("bias", bias);
        field("transposed", transposed);
        field("output_pad", output_pad);
        field("folded_batch_norm", folded_batch_norm);
    }

    void resolve_attributes(const Shape& input) { in_channels = input[1]; }

    [[nodiscard]] Shape infer_shape(const ShapeContext& context) const {
        return infer_output_shape(context.get_input());
    }

    [[nodiscard]] Shape infer_output_shape(const Shape& input) const {
        check_axis_values("output_pad", output_pad, 0, input);
        check_channels(input);
        Shape output =
            transposed ? infer_transposed_shape(input, window, output_pad) : infer_windowed_shape(input, window, false);
        output[1] = out_channels;
        return output;
    }

    [[nodiscard]] ParameterCounts count_parameters(const Shape& input) const {
        const std::int64_t group_channels = in_channels / groups;
        const auto filter_count = static_cast<double>(out_channels);
        return {.weights = filter_count * static_cast<double>(group_channels) * count_filter_taps(window, input),
                .biases = bias ? filter_count : 0};
    }

    static void propagate_strides(StrideContext& context) {
        context.require_dense_image(context.layout == Layout::nhwc || context.inputs[0].has_channels_innermost());
    }

private:
    void check_channels(const Shape& input) const {
        const std::int64_t channels = input[1];
        if (in_channels != 0 && in_channels != channels) {
            throw InputError("channel mismatch: in_channels is {}, but input shape {} has {} channels{}", in_channels,
                             to_string(input), channels,
                             input.back() == in_channels ? "; put the channels first, as in 3x224x224" : "");
        }
        if (groups != 1 && (groups < 1 || channels % groups != 0 || out_channels % groups != 0)) {
            throw InputError("{} groups do not divide {} input channels and {} output channels", groups, channels,
                             out_channels);
        }
    }
};

}  // namespace layersim
