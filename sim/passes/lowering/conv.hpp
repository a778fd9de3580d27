#pragma once

#include "sim/passes/lowering/norm.hpp"
#include "sim/passes/lowering_context.hpp"

namespace layersim::lowering {

/// The last rule that matches the layer applies.
inline ConvAlgorithm find_conv_algorithm(std::span<const AlgorithmRule> rules, std::string_view layer_name) {
    for (std::size_t index = rules.size(); index-- > 0;) {
        if (rules[index].matches(layer_name)) return rules[index].algorithm;
    }
    return ConvAlgorithm::framework;
}

/// A transposed convolution is described by the convolution that it inverts.
inline Convolution make_convolution(const ConvOp& op, const Shape& input, const Shape& output) {
    const Shape& image = op.transposed ? output : input;
    const Shape& feature_map = op.transposed ? input : output;
    return {.batch = static_cast<double>(output[0]),
            .channels = static_cast<double>(image[1]),
            .filters = static_cast<double>(feature_map[1]),
            .groups = static_cast<double>(op.groups),
            .window = make_window(op.window, image, feature_map)};
}

inline TensorId lower(const ConvOp& op, LoweringContext& context) {
    Program& program = context.program;
    const PassOptions& options = context.options;
    const DataType type = context.get_output_type(AutocastPolicy::lower_precision);
    const DataType weight_type = context.get_gemm_weight_type();
    const LayerWeights weights = context.add_weights(weight_type);
    const TensorId image = context.add_autocast(context.get_input(), type);
    const TensorId filter = context.add_autocast(weights.weight, type);
    const bool has_batch_norm = restores_batch_norm(context, op.folded_batch_norm);
    const TensorId bias = has_batch_norm ? kNone : context.add_autocast(weights.bias, type);

    Convolution conv = make_convolution(op, context.get_input_shape(), context.output_shape());
    conv.algorithm = find_conv_algorithm(options.conv_algo, context.layer().name);
    conv.workspace_limit_bytes = options.workspace_limit_bytes;
    const double unpadded_channel_pairs = conv.channels * conv.filters;
    if (options.pad_channels > 1 && op.groups == 1) {
        conv.channels = round_up(conv.channels, options.pad_channels);
        conv.filters = round_up(conv.filters, options.pad_channels);
    }
    Pass pass = context.get_pass();
    if (op.transposed && pass != Pass::backward_filter) {
        pass = pass == Pass::forward ? Pass::backward_data : Pass::forward;
    }
    const DataType compute_type = context.get_compute_type(context.numerics().convolutions, type, weight_type);
    const Layout layout = context.get_layout();
    const TensorId output = context.add_operator({conv, compute_type, pass, layout}, {image, filter}, type);
    if (options.pad_channels > 1) {
        program.instructions.back().flops *= unpadded_channel_pairs / (conv.channels * conv.filters);
    }
    if (has_batch_norm) return add_restored_batch_norm(context, output, weights.bias);
    if (bias == kNone || context.get_pass() != Pass::forward) return output;

    // cuDNN's convolution has no bias, so a second kernel adds it.
    const double elements = context.output_shape().elements();
    const TensorId biased_output = program.add_elementwise(
        {.elements = elements, .type = type, .derivative = Derivative::identity, .in_place = true}, {output, bias});
    program.instructions.back().flops = 0;
    program.instructions.back().channels_first = layout == Layout::nchw;
    return biased_output;
}

}  // namespace layersim::lowering
