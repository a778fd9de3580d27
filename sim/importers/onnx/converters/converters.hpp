#pragma once

#include <span>
#include <string_view>

#include "sim/importers/onnx/node_context.hpp"

// A converter turns one ONNX node into layers and sets the node's outputs. A new operator is a row in one of these
// tables. Inputs and outputs are indexed from 0, in the order of the operator's specification.

namespace layersim::onnx {

using Converter = void (*)(NodeContext& node);

struct ConverterEntry {
    std::string_view op_type;
    Converter convert;
};
using ConverterTable = std::span<const ConverterEntry>;

ConverterTable get_attention_converters();
ConverterTable get_control_flow_converters();
ConverterTable get_einsum_converters();
ConverterTable get_unmodeled_converters();
ConverterTable get_image_converters();
ConverterTable get_indexing_converters();
ConverterTable get_matmul_converters();
ConverterTable get_norm_converters();
ConverterTable get_pointwise_converters();
ConverterTable get_shape_converters();
/// ONNX Runtime's contrib operators (domain com.microsoft).
ConverterTable get_contrib_converters();

/// Null for an unknown operator.
Converter find_converter(std::string_view domain, std::string_view op_type);

// Helpers that several tables share.

/// Broadcasts `operands`. A scalar constant becomes a kernel argument instead of an input.
Value add_pointwise(NodeContext& node, PointwiseOp::Function function, Values operands,
                    std::optional<DataType> type = {});
/// A matmul, or a linear layer if `right` is a constant matrix.
Value add_matmul(NodeContext& node, const Value& left, const Value& right, bool right_transposed = false);
Value add_gemm(NodeContext& node, const Value& left, const Value& right, std::size_t bias_input);
/// Sets all outputs. `features_axis` is the input-feature axis of the weights.
void convert_recurrent(NodeContext& node, RecurrentOp::Cell cell, std::int64_t features_axis);
Value add_conv(NodeContext& node, const Value& image, const Value& filter, bool bias, bool transposed = false);
Value add_pool(NodeContext& node, const Value& image, Pooling::Kind kind, bool global);
/// A norm whose weight and bias are the node's inputs `weight_input` and `bias_input`, if present.
Value add_norm(NodeContext& node, NormOp norm, const Value& input, std::size_t weight_input, std::size_t bias_input);
/// The slices of `value` along `axis`.
Values add_split(NodeContext& node, const Value& value, std::size_t axis, const Integers& lengths);
/// Chunks of `length` that sum to `total`; the last may be shorter.
Integers make_split_lengths(NodeContext& node, std::int64_t total, std::int64_t length);
Value add_embedding(NodeContext& node, const Value& table, const Value& indices);
/// Makes a quantized `type` the model's default.
void mark_quantized(NodeContext& node, DataType type);

/// [batch, length, heads * size] to [batch, heads, length, size], and back.
Value split_heads(NodeContext& node, const Value& packed, std::int64_t heads);
Value merge_heads(NodeContext& node, const Value& heads);

}  // namespace layersim::onnx
