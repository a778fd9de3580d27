#include "sim/importers/pytorch/layer_converters.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "sim/support/error.hpp"

namespace layersim::torch_converters {
namespace {

/// An input with at most this many channels is assumed to be the network's input, which needs no gradient.
constexpr std::int64_t kMaxImageChannels = 4;

TorchTensors remove_absent(TorchTensors tensors) {
    std::erase(tensors, nullptr);
    return tensors;
}

PerAxis get_spatial_sizes(const Shape& shape) {
    const auto* first = shape.begin() + std::min(kFirstSpatialAxis, shape.rank());
    const TorchCall sizes{.arguments = {{.numbers = {first, shape.end()}}}};
    return sizes.get_per_axis(0);
}

/// Profiles from before PyTorch 2.1 record no stride or padding, so both are inferred from the shapes.
SlidingWindow infer_window(const Shape& input, const Shape& weight, const Shape& output) {
    SlidingWindow window{.kernel = get_spatial_sizes(weight)};
    const PerAxis input_sizes = get_spatial_sizes(input);
    const PerAxis output_sizes = get_spatial_sizes(output);
    for (std::size_t axis = 0; axis < std::min({window.kernel.size(), input_sizes.size(), output_sizes.size()});
         ++axis) {
        const double ratio = input_sizes[axis] / std::max(1.0, static_cast<double>(output_sizes[axis]));
        const double stride = std::max(1.0, std::round(ratio));
        const double total_padding = (output_sizes[axis] - 1.0) * stride + window.kernel[axis] - input_sizes[axis];
        window.stride.push_back(static_cast<std::int32_t>(stride));
        window.pad.push_back(
            static_cast<std::int32_t>(std::clamp<double>(std::ceil(total_padding / 2), 0, window.kernel[axis])));
    }
    return window;
}

TorchLayer make_norm_layer(NormOp norm, const TorchCall& call, std::size_t weight_index) {
    const TorchTensor* weight = call.find_tensor(weight_index);
    const TorchTensor* bias = call.find_tensor(weight_index + 1);
    norm.weight = weight != nullptr;
    norm.bias = bias != nullptr;
    return {.operation = norm, .inputs = {call.get_tensor(0, 1)}, .weights = remove_absent({weight, bias})};
}

TorchLayers make_matmul_layers(const TorchTensor* left, const TorchTensor* right, const TorchTensor* addend) {
    const auto is_parameter = [](const TorchTensor* tensor, std::size_t rank) {
        return tensor->role == TorchTensor::Role::parameter && tensor->shape.rank() == rank;
    };
    if (is_parameter(right, 2) && (addend == nullptr || is_parameter(addend, 1))) {
        const LinearOp layer{.out_features = right->shape[1], .bias = addend != nullptr};
        return {{.operation = layer, .inputs = {left}, .weights = remove_absent({right, addend})}};
    }
    return {{.operation = MatmulOp{}, .inputs = remove_absent({left, right, addend})}};
}

}  // namespace

TorchLayers convert_convolution(const TorchCall& call) {
    const TorchTensor* input = call.get_tensor(0, 3);
    const TorchTensor* weight = call.get_tensor(1, 3);
    const TorchTensor* bias = call.find_tensor(2);
    ConvOp conv{.bias = bias != nullptr, .transposed = call.get_flag(6)};
    if (call[3].numbers.empty()) {
        conv.window = infer_window(input->shape, weight->shape, call.get_output_shape());
        conv.groups = input->shape[1] / std::max<std::int64_t>(1, weight->shape[1]);
    } else {
        conv.window = {.kernel = get_spatial_sizes(weight->shape),
                       .stride = call.get_per_axis(3),
                       .pad = call.get_per_axis(4),
                       .dilation = call.get_per_axis(5)};
        conv.groups = call.get_integer(8, 1);
    }
    conv.out_channels = weight->shape[0];
    if (conv.transposed) {
        const Shape groups_and_channels{conv.groups, weight->shape[1]};
        check_shape_size(groups_and_channels);
        conv.out_channels = conv.groups * weight->shape[1];
        conv.output_pad = call.get_per_axis(7);
    }
    return {{.operation = conv, .inputs = {input}, .weights = remove_absent({weight, bias})}};
}

TorchLayers convert_convolution_backward(const TorchCall& call) {
    const TorchTensor* grad = call.get_tensor(0, 3);
    const TorchCall forward{.arguments = {call[1], call[2], {}, call[4], call[5], call[6], call[7], call[8], call[9]},
                            .outputs = {grad}};
    TorchLayer torch_layer = convert_convolution(forward).front();
    std::vector<double> output_mask = call[10].numbers;
    if (output_mask.size() != 3) output_mask = {torch_layer.inputs[0]->shape[1] > kMaxImageChannels ? 1.0 : 0.0, 1, 0};

    TorchLayers layers;
    for (const LayerPass pass : {LayerPass::backward_data, LayerPass::backward_filter}) {
        torch_layer.pass = pass;
        if (output_mask[pass == LayerPass::backward_data ? 0 : 1] != 0) layers.push_back(torch_layer);
    }
    if (output_mask[2] != 0) {
        ReduceOp bias_reduction;
        for (std::size_t axis = 0; axis < grad->shape.rank(); ++axis) {
            if (axis != 1) bias_reduction.axes.push_back(static_cast<std::int32_t>(axis));
        }
        layers.push_back({.operation = bias_reduction, .inputs = {grad}, .pass = LayerPass::backward});
    }
    return layers;
}

TorchLayers convert_legacy_convolution_backward(const TorchCall& call) {
    return convert_convolution_backward({.arguments = {call[1], call[0], call[2]}});
}

TorchLayers convert_linear(const TorchCall& call) {
    const TorchTensor* weight = call.get_tensor(1, 1);
    const TorchTensor* bias = call.find_tensor(2);
    const LinearOp layer{.out_features = weight->shape.rank() == 1 ? 1 : weight->shape[0], .bias = bias != nullptr};
    return {{.operation = layer, .inputs = {call.get_tensor(0, 1)}, .weights = remove_absent({weight, bias})}};
}

TorchLayers convert_matmul(const TorchCall& call) {
    return make_matmul_layers(call.get_tensor(0, 1), call.get_tensor(1, 1), nullptr);
}

TorchLayers convert_addmm(const TorchCall& call) {
    return make_matmul_layers(call.get_tensor(1, 1), call.get_tensor(2, 1), call.get_tensor(0));
}

TorchLayers convert_grouped_matmul(const TorchCall& call) {
    const TorchTensor* weights = call.get_tensor(1, 2);
    if (weights->shape.rank() != 3) return convert_matmul(call);  // The weight gradient.
    const ExpertsOp layer{.experts = weights->shape[0], .out_features = weights->shape[2]};
    return {{.operation = layer, .inputs = {call.get_tensor(0, 2)}, .weights = {weights}}};
}

TorchLayers convert_attention(const TorchCall& call, std::optional<std::size_t> mask_index, std::size_t dropout_index,
                              std::size_t causal_index) {
    const TorchTensor* mask = mask_index ? call.find_tensor(*mask_index) : nullptr;
    return {{.operation = AttentionOp{.causal = call.get_flag(causal_index), .dropout = call.get_flag(dropout_index)},
             .inputs = remove_absent({call.get_tensor(0, 2), call.get_tensor(1, 2), call.get_tensor(2, 2), mask})}};
}

TorchLayers convert_flex_attention(const TorchCall& call) {
    return {{.operation = AttentionOp{.causal = call.get_flag(3), .window = call.get_integer(4, 0)},
             .inputs = {call.get_tensor(0, 2), call.get_tensor(1, 2), call.get_tensor(2, 2)}}};
}

TorchLayers convert_recurrent(const TorchCall& call, RecurrentOp::Cell cell) {
    const TorchTensors& weights = call[2].tensors;
    const RecurrentOp layer{.cell = cell,
                            .hidden = call.get_tensor(2, 2)->shape[0] / get_gate_count(cell),
                            .bidirectional = call.get_flag(7),
                            .batch_first = call.get_flag(8),
                            .bias = call.get_flag(3)};
    const std::int32_t layer_count = call.get_integer(4, 1);
    if (layer_count < 1 || std::cmp_greater(layer_count, weights.size())) {
        throw InputError("num_layers is {}, but params has {} tensors", layer_count, weights.size());
    }
    const auto weights_per_layer = std::ssize(weights) / layer_count;
    TorchLayers layers;
    for (std::int32_t index = 0; index < layer_count; ++index) {
        const auto first = weights.begin() + index * weights_per_layer;
        layers.push_back(
            {.operation = layer, .weights = {first, first + weights_per_layer}, .reads_previous_output = index > 0});
    }
    layers.front().inputs = {call.get_tensor(0, 2)};
    return layers;
}

TorchLayers convert_embedding(const TorchCall& call) {
    const TorchTensor* table = call.get_tensor(0, 2);
    const EmbeddingOp layer{.rows = table->shape[0], .features = table->shape[1]};
    return {{.operation = layer, .inputs = {call.get_tensor(1)}, .weights = {table}}};
}

TorchLayers convert_embedding_bag(const TorchCall& call) {
    const TorchTensor* table = call.get_tensor(0, 2);
    const std::int64_t bag_count = call.get_tensor(2, 1)->shape[0] - (call.get_flag(7) ? 1 : 0);
    const EmbeddingBagOp layer{.rows = table->shape[0], .features = table->shape[1]};
    return {{.operation = layer,
             .inputs = {call.get_tensor(1)},
             .weights = {table},
             .shape = Shape{bag_count, layer.features}}};
}

TorchLayers convert_embedding_backward(const TorchCall& call, std::size_t row_count_index) {
    const EmbeddingOp layer{.rows = call.get_integer(row_count_index, 1),
                            .features = call.get_tensor(0, 1)->shape.back()};
    return {{.operation = layer, .inputs = {call.get_tensor(1)}, .pass = LayerPass::backward}};
}

TorchLayers convert_batch_norm(const TorchCall& call) {
    // Without running statistics, the statistics are computed in every mode, as in an instance norm.
    const auto kind = call.find_tensor(3) == nullptr ? NormOp::Kind::instance : NormOp::Kind::batch;
    return {make_norm_layer({.kind = kind}, call, 1)};
}

TorchLayers convert_instance_norm(const TorchCall& call) {
    return {make_norm_layer({.kind = NormOp::Kind::instance}, call, 1)};
}

TorchLayers convert_layer_norm(const TorchCall& call, NormOp::Kind kind) {
    const auto axes = std::max<std::int64_t>(1, std::ssize(call[1].numbers));
    return {make_norm_layer({.kind = kind, .axis = -axes}, call, 2)};
}

TorchLayers convert_group_norm(const TorchCall& call, std::size_t groups_index, std::size_t weight_index) {
    return {make_norm_layer({.kind = NormOp::Kind::group, .groups = call.get_integer(groups_index, 1)}, call,
                            weight_index)};
}

TorchLayers convert_pool(const TorchCall& call, Pooling::Kind kind) {
    if (call[1].numbers.empty()) return convert_adaptive_pool(call, kind);
    const bool has_dilation = kind == Pooling::Kind::max;
    const SlidingWindow window{.kernel = call.get_per_axis(1),
                               .stride = call.get_per_axis(call[2].numbers.empty() ? 1 : 2),
                               .pad = call.get_per_axis(3),
                               .dilation = has_dilation ? call.get_per_axis(4) : PerAxis{}};
    const PoolOp layer{.kind = kind, .window = window, .ceil = call.get_flag(has_dilation ? 5 : 4)};
    return {{.operation = layer, .inputs = {call.get_tensor(0, 2)}}};
}

TorchLayers convert_adaptive_pool(const TorchCall& call, Pooling::Kind kind) {
    const PerAxis output = call[1].numbers.empty() ? get_spatial_sizes(call.get_output_shape(3)) : call.get_per_axis(1);
    return {{.operation = PoolOp{.kind = kind, .output = output}, .inputs = {call.get_tensor(0, 2)}}};
}

}  // namespace layersim::torch_converters
