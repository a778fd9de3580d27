#pragma once

#include "sim/importers/pytorch/operators.hpp"

// The converters of operators with weights or windows. Each comment lists the operator's arguments.

namespace layersim::torch_converters {

/// input, weight, bias, stride, padding, dilation, transposed, output_padding, groups
TorchLayers convert_convolution(const TorchCall& call);
/// grad, input, weight, bias_sizes, stride, padding, dilation, transposed, output_padding, groups, output_mask
TorchLayers convert_convolution_backward(const TorchCall& call);
/// input, grad, weight
TorchLayers convert_legacy_convolution_backward(const TorchCall& call);

/// input, weight, bias
TorchLayers convert_linear(const TorchCall& call);
/// left, right
TorchLayers convert_matmul(const TorchCall& call);
/// addend, left, right
TorchLayers convert_addmm(const TorchCall& call);
/// rows, weights: each expert multiplies its own group of the rows
TorchLayers convert_grouped_matmul(const TorchCall& call);
/// query, key, value, and the mask, dropout_p and is_causal at the given indices
TorchLayers convert_attention(const TorchCall& call, std::optional<std::size_t> mask_index, std::size_t dropout_index,
                              std::size_t causal_index);
/// query, key, value, is_causal, window: the tracer's form of `flex_attention`
TorchLayers convert_flex_attention(const TorchCall& call);
/// input, state, weights, has_biases, layers, dropout, train, bidirectional, batch_first
TorchLayers convert_recurrent(const TorchCall& call, RecurrentOp::Cell cell);

/// weight, indices
TorchLayers convert_embedding(const TorchCall& call);
/// weight, indices, offsets, scale_grad_by_freq, mode, sparse, per_sample_weights, include_last_offset
TorchLayers convert_embedding_bag(const TorchCall& call);
/// grad, indices, rows
TorchLayers convert_embedding_backward(const TorchCall& call, std::size_t row_count_index);

/// input, weight, bias, running_mean
TorchLayers convert_batch_norm(const TorchCall& call);
/// input, weight, bias
TorchLayers convert_instance_norm(const TorchCall& call);
/// input, normalized_shape, weight, bias
TorchLayers convert_layer_norm(const TorchCall& call, NormOp::Kind kind);
/// input; num_groups at `groups_index`; weight and bias from `weight_index`
TorchLayers convert_group_norm(const TorchCall& call, std::size_t groups_index, std::size_t weight_index);

/// input, kernel_size, stride, padding, dilation (max pooling only), ceil_mode
TorchLayers convert_pool(const TorchCall& call, Pooling::Kind kind);
/// input, output_size
TorchLayers convert_adaptive_pool(const TorchCall& call, Pooling::Kind kind);

}  // namespace layersim::torch_converters
