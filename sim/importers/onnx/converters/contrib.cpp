#include "sim/importers/onnx/converters/converters.hpp"

// ONNX Runtime's fused and quantized contrib operators. Each is decomposed into layers, and the scenario's framework
// decides which of them to fuse.

namespace layersim::onnx {
namespace {

using Function = PointwiseOp::Function;

Value add_optional_input(NodeContext& node, const Value& value, std::size_t index) {
    return node.has_input(index) ? add_pointwise(node, Function::add, {value, node.input(index)}) : value;
}

template <Function function>
void convert_biased_activation(NodeContext& node) {
    node.set_output(add_pointwise(node, function, {add_optional_input(node, node.input(), 1)}));
}

Value add_fused_activation(NodeContext& node, const Value& value) {
    const std::string_view name = node.get_string_attribute("activation");
    if (name.empty()) return value;
    for (const auto& [activation_name, function] : {std::pair{"LeakyRelu", Function::leaky_relu},
                                                    {"Clip", Function::clamp},
                                                    {"Sigmoid", Function::sigmoid},
                                                    {"HardSigmoid", Function::hardsigmoid},
                                                    {"Tanh", Function::tanh}}) {
        if (name == activation_name) return add_pointwise(node, function, {value});
    }
    return add_pointwise(node, Function::relu, {value});
}

template <NormOp::Kind kind>
void convert_skip_norm(NodeContext& node) {
    const std::size_t bias_input = kind == NormOp::Kind::rms ? 3 : 4;
    const Value sum = add_optional_input(node, add_optional_input(node, node.input(), bias_input), 1);
    node.set_output(add_norm(node, {.kind = kind}, sum, 2, 3));
    node.set_output(3, sum);
}

void convert_embed_layer_norm(NodeContext& node) {
    const Value& tokens = node.input(0);
    const Value words = add_embedding(node, node.input(2), tokens);
    const Value positions = node.has_input(8) ? node.input(8) : Value{.shape = {1, tokens.dim(1)}, .type = tokens.type};
    Value sum = add_pointwise(node, Function::add, {words, add_embedding(node, node.input(3), positions)});
    if (node.has_input(1)) {
        sum = add_pointwise(node, Function::add, {sum, add_embedding(node, node.input(4), node.input(1))});
    }
    node.set_output(add_norm(node, {.kind = NormOp::Kind::layer}, sum, 5, 6));
    node.set_output(1, {.shape = {tokens.dim(0)}, .type = DataType::int32});
    node.set_output(2, sum);
}

/// Sets output 0 to the attention of `operands`, which are packed (rank 3) or split into heads (rank 4). Returns the
/// shape of the keys, including the `op.cached` positions.
Shape add_attention(NodeContext& node, Values operands, std::int64_t kv_heads, AttentionOp op) {
    for (std::size_t index = 0; index < operands.size(); ++index) {
        const std::int64_t heads = index == 0 ? node.get_positive_attribute("num_heads") : kv_heads;
        if (operands[index].shape.rank() == 3) operands[index] = split_heads(node, operands[index], heads);
        if (index < 2 && node.get_bool_attribute("do_rotary")) {
            operands[index] = add_pointwise(node, Function::rope, {operands[index]});
        }
    }
    op.writes_cache = node.has_output(1);
    node.set_output(merge_heads(node, node.builder().add_layer(op, operands)));
    Shape keys = operands[1].shape;
    keys[keys.normalize_axis(2)] += op.cached;
    return keys;
}

/// The QKV projection, followed by attention.
void convert_projected_attention(NodeContext& node, std::size_t past_input) {
    const Value packed = add_optional_input(node, add_matmul(node, node.input(0), node.input(1)), 2);
    Integers widths = node.get_ints_attribute("qkv_hidden_sizes");
    if (widths.size() != 3) widths.assign(3, packed.dim(-1) / 3);
    const AttentionOp op{.causal = node.get_bool_attribute("unidirectional"),
                         .cached = node.has_input(past_input) ? node.input(past_input).dim(3) : 0};
    const Shape keys = add_attention(node, add_split(node, packed, packed.shape.normalize_axis(-1), widths),
                                     node.get_positive_attribute("num_heads"), op);
    node.set_auxiliary_output(1, concat_shapes({2}, keys));
}

/// Extracts queries, keys and values from packed inputs of shape [batch, length, heads, 3 or 2, head_size].
Values unpack_qkv(NodeContext& node) {
    Values operands;
    for (std::size_t index = 0; index < 3 && operands.size() < 3; ++index) {
        const Value& input = node.input(index);
        if (input.shape.rank() != 5) operands.push_back(input);
        for (std::int64_t qkv_index = 0; input.shape.rank() == 5 && qkv_index < std::min<std::int64_t>(input.dim(3), 3);
             ++qkv_index) {
            operands.push_back(
                node.builder().add_transpose(node.builder().add_select(input, 3, qkv_index), {0, 2, 1, 3}));
        }
    }
    if (operands.size() != 3) {
        throw InputError("the inputs unpack to {} tensors, expected queries, keys and values", operands.size());
    }
    return operands;
}

void convert_multi_head_attention(NodeContext& node) {
    const AttentionOp op{.causal = node.get_bool_attribute("unidirectional"),
                         .cached = node.has_input(6) ? node.input(6).dim(2) : 0};
    const Shape keys = add_attention(node, unpack_qkv(node), node.get_positive_attribute("num_heads"), op);
    node.set_auxiliary_output(1, keys);
    node.set_auxiliary_output(2, keys);
}

void convert_group_query_attention(NodeContext& node) {
    const std::int64_t heads = node.get_positive_attribute("num_heads");
    const std::int64_t kv_heads = node.get_positive_attribute("kv_num_heads");
    const Value& queries = node.input();
    const std::int64_t head_size = queries.dim(-1) / (heads + 2 * kv_heads);
    Values operands = node.has_input(1) ? Values{queries, node.input(1), node.input(2)}
                                        : add_split(node, queries, queries.shape.normalize_axis(-1),
                                                    {heads * head_size, kv_heads * head_size, kv_heads * head_size});
    AttentionOp op{.causal = true,
                   .window = std::max<std::int64_t>(node.get_int_attribute("local_window_size", 0), 0),
                   .cached = node.has_input(3) ? node.input(3).dim(2) : 0};
    // A cache may be preallocated at its maximum length; total_sequence_length gives the used length.
    if (node.has_input(6) && node.input(6).numbers) {
        op.cached = std::clamp<std::int64_t>(node.get_input_scalar(6) - queries.dim(1), 0, op.cached);
    }
    const Shape keys = add_attention(node, std::move(operands), kv_heads, op);
    node.set_auxiliary_output(1, keys);
    node.set_auxiliary_output(2, keys);
}

/// Bit-packed weights, whose shape the attributes K and N give.
void convert_packed_matmul(NodeContext& node) {
    const LinearOp linear{.out_features = node.get_positive_attribute("N"),
                          .in_features = node.get_positive_attribute("K"),
                          .bias = node.has_input(5)};
    Value result = node.builder().add_weighted_layer(linear, node.input(0), node.input(1));
    result.type = node.input().type;
    if (result.layer) {
        node.builder().layers[*result.layer].weight_dtype =
            node.get_int_attribute("bits", 4) > 4 ? DataType::int8 : DataType::int4;
    }
    node.set_output(result);
}

void convert_packed_embedding(NodeContext& node) {
    Value table = node.input(0);
    const bool is_nibble_packed = table.type == DataType::int8 && node.get_int_attribute("bits", 4) == 4;
    if (is_nibble_packed) table.shape[table.shape.normalize_axis(1)] *= 2;
    Value rows = add_embedding(node, table, node.input(1));
    rows.type = node.input(2).type;
    node.set_output(rows);
}

void convert_fused_matmul(NodeContext& node) {
    if (node.get_bool_attribute("transBatchA") || node.get_bool_attribute("transBatchB")) {
        throw DataDependentShapeError(
            "transBatchA and transBatchB are not supported; export the model without this fusion");
    }
    if (!node.get_bool_attribute("transA")) {
        return node.set_output(add_matmul(node, node.input(0), node.input(1), node.get_bool_attribute("transB")));
    }
    node.set_output(node.add_layer(MatmulOp{.trans_a = true, .trans_b = node.get_bool_attribute("transB")},
                                   {node.input(0), node.input(1)}));
}

void convert_integer_matmul(NodeContext& node, std::size_t bias_input) {
    mark_quantized(node, node.input(1).type);
    node.set_output(add_optional_input(node, add_matmul(node, node.input(0), node.input(1)), bias_input));
}

/// Applies `transform`, which takes NCHW, to an `image` that may be NHWC.
Value apply_channels_first(NodeContext& node, const Value& image, bool is_channels_last, auto&& transform) {
    if (!is_channels_last) return transform(image);
    return node.builder().add_transpose(transform(node.builder().add_transpose(image, {0, 3, 1, 2})), {0, 2, 3, 1});
}

void convert_nhwc_conv(NodeContext& node) {
    const Value filter = node.builder().add_transpose(node.input(1), {0, 3, 1, 2});
    node.set_output(apply_channels_first(node, node.input(), true, [&](const Value& image) {
        return add_conv(node, image, filter, node.has_input(2));
    }));
}

void convert_contrib_group_norm(NodeContext& node) {
    node.set_output(apply_channels_first(
        node, node.input(), node.get_bool_attribute("channels_last", true), [&](const Value& image) {
            const Value result = add_norm(
                node, {.kind = NormOp::Kind::group, .groups = node.get_positive_attribute("groups")}, image, 1, 2);
            return node.get_bool_attribute("activation") ? add_pointwise(node, Function::silu, {result}) : result;
        }));
}

template <bool is_global>
void convert_quantized_pool(NodeContext& node) {
    node.set_output(apply_channels_first(
        node, node.input(), node.get_bool_attribute("channels_last"),
        [&](const Value& image) { return add_pool(node, image, Pooling::Kind::average, is_global); }));
}

void convert_quantized_concat(NodeContext& node) {
    Values operands;  // The output's scale and zero point come first, then a triple for each operand.
    for (std::size_t index = 2; index < node.proto().inputs.size(); index += 3) operands.push_back(node.input(index));
    node.set_output(node.builder().add_concat(std::move(operands), node.get_int_attribute("axis", 1)));
}

template <Function function>
void convert_contrib_unary(NodeContext& node) {
    node.set_output(add_pointwise(node, function, {node.input()}));
}

template <Function function>
void convert_quantized_binary(NodeContext& node) {
    node.set_output(add_pointwise(node, function, {node.input(0), node.input(3)}));
}

void convert_quantized_where(NodeContext& node) {
    node.set_output(
        add_pointwise(node, Function::where, {node.input(0), node.input(1), node.input(4)}, node.input(1).type));
}

void convert_fused_conv(NodeContext& node) {
    node.set_output(add_fused_activation(
        node, add_optional_input(node, add_conv(node, node.input(0), node.input(1), node.has_input(2)), 3)));
}

void convert_moe(NodeContext& node) {
    const Value& tokens = node.input();
    const Value& up = node.input(2);
    const Value& down = node.input(4);
    const std::int64_t width = tokens.dim(-1);
    const auto add_projection = [&](const Value& rows, const Value& weights, std::int64_t features,
                                    std::size_t bias_input) {
        const ExpertsOp op{.experts = weights.dim(0),
                           .top_k = node.get_int_attribute("k", 1),
                           .out_features = features,
                           .bias = node.has_input(bias_input)};
        return node.builder().add_weighted_layer(op, rows, weights);
    };
    const auto get_inner_size = [&](const Value& weights) { return to_dimension(weights.shape.elements(1) / width); };
    const Shape routed = concat_shapes(slice_shape(tokens.shape, 0, tokens.shape.normalize_axis(-1)),
                                       {node.get_int_attribute("k", 1), width});
    const Value rows = node.add_layer(CopyOp{CopyOp::Kind::gather}, {tokens, node.input(1)}, routed);
    Values hidden{add_projection(rows, up, get_inner_size(up), 3)};
    if (node.has_input(6)) hidden.push_back(add_projection(rows, node.input(6), get_inner_size(up), 7));
    const bool is_gated = hidden.size() == 2 || get_inner_size(up) != get_inner_size(down);
    const Value activated =
        node.builder().add_layer(PointwiseOp{is_gated ? Function::gated_activation : Function::gelu}, hidden);
    node.set_output(node.add_layer(ReduceOp{.axes = {-2}}, {add_projection(activated, down, width, 5)}));
}

constexpr auto kContribConverters = std::to_array<ConverterEntry>({
    {"Attention", [](NodeContext& node) { convert_projected_attention(node, 4); }},
    {"BiasAdd",
     [](NodeContext& node) {
         node.set_output(add_optional_input(node, add_optional_input(node, node.input(), 1), 2));
     }},
    {"BiasGelu", convert_biased_activation<Function::gelu>},
    {"BiasSoftmax",
     [](NodeContext& node) {
         node.set_output(node.add_layer(SoftmaxOp{}, {add_optional_input(node, node.input(), 1)}));
     }},
    {"BiasSplitGelu",
     [](NodeContext& node) {
         node.set_output(
             node.add_layer(PointwiseOp{Function::gated_activation}, {add_optional_input(node, node.input(), 1)}));
     }},
    {"DynamicQuantizeLSTM", [](NodeContext& node) { convert_recurrent(node, RecurrentOp::Cell::lstm, 1); }},
    {"DynamicQuantizeMatMul", [](NodeContext& node) { convert_integer_matmul(node, 4); }},
    {"EmbedLayerNormalization", convert_embed_layer_norm},
    {"FastGelu", convert_biased_activation<Function::gelu>},
    {"FusedConv", convert_fused_conv},
    {"FusedGemm",
     [](NodeContext& node) {
         node.set_output(add_fused_activation(node, add_gemm(node, node.input(0), node.input(1), 2)));
     }},
    {"FusedMatMul", convert_fused_matmul},
    {"GatherBlockQuantized", convert_packed_embedding},
    {"GroupNorm", convert_contrib_group_norm},
    {"GroupQueryAttention", convert_group_query_attention},
    {"MatMulBnb4", convert_packed_matmul},
    {"MatMulIntegerToFloat", [](NodeContext& node) { convert_integer_matmul(node, 6); }},
    {"MatMulNBits", convert_packed_matmul},
    {"MoE", convert_moe},
    {"MultiHeadAttention", convert_multi_head_attention},
    {"NhwcConv", convert_nhwc_conv},
    {"QAttention", [](NodeContext& node) { convert_projected_attention(node, 8); }},
    {"QGemm", [](NodeContext& node) { node.set_output(add_gemm(node, node.input(0), node.input(3), 6)); }},
    {"QLinearAdd", convert_quantized_binary<Function::add>},
    {"QLinearAveragePool", convert_quantized_pool<false>},
    {"QLinearConcat", convert_quantized_concat},
    {"QLinearGlobalAveragePool", convert_quantized_pool<true>},
    {"QLinearLeakyRelu", convert_contrib_unary<Function::leaky_relu>},
    {"QLinearMul", convert_quantized_binary<Function::mul>},
    {"QLinearSigmoid", convert_contrib_unary<Function::sigmoid>},
    {"QLinearSoftmax",
     [](NodeContext& node) {
         node.set_output(node.add_layer(SoftmaxOp{node.get_int_attribute("axis", -1)}, {node.input()}));
     }},
    {"QLinearWhere", convert_quantized_where},
    {"QuickGelu", convert_contrib_unary<Function::silu>},
    {"SkipLayerNormalization", convert_skip_norm<NormOp::Kind::layer>},
    {"SkipSimplifiedLayerNormalization", convert_skip_norm<NormOp::Kind::rms>},
});

}  // namespace

ConverterTable get_contrib_converters() { return kContribConverters; }

}  // namespace layersim::onnx
