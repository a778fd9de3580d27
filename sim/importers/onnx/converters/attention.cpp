#include "sim/importers/onnx/converters/converters.hpp"

namespace layersim::onnx {
namespace {

void convert_attention(NodeContext& node) {
    const bool is_packed = node.input().shape.rank() == 3;
    const auto get_heads = [&](std::size_t index, std::string_view head_count_attribute) {
        return is_packed ? split_heads(node, node.input(index), node.get_positive_attribute(head_count_attribute))
                         : node.input(index);
    };
    Values operands{get_heads(0, "q_num_heads"), get_heads(1, "kv_num_heads"), get_heads(2, "kv_num_heads")};
    for (const std::size_t index : {1U, 2U}) {
        if (node.has_input(index + 3)) {
            operands[index] = node.builder().add_concat({node.input(index + 3), operands[index]}, 2);
        }
    }
    if (node.has_input(3)) operands.push_back(node.input(3));
    const bool causal = node.get_bool_attribute("is_causal");
    const std::int64_t left = node.get_int_attribute("left_window_size", -1);
    const std::int64_t right = causal ? 0 : node.get_int_attribute("right_window_size", -1);
    const AttentionOp op{.causal = causal, .window = left < 0 || right < 0 ? 0 : left + right + 1};
    const Value result = node.builder().add_layer(op, operands);
    node.set_output(is_packed ? merge_heads(node, result) : result);
    node.set_output(1, operands[1]);
    node.set_output(2, operands[2]);
    node.set_auxiliary_output(3, concat_shapes(slice_shape(result.shape, 0, 3), {operands[1].dim(-2)}));
}

/// The cos and sin caches are negligible.
void convert_rotary_embedding(NodeContext& node) {
    node.set_output(add_pointwise(node, PointwiseOp::Function::rope, {node.input()}));
}

constexpr auto kAttentionConverters =
    std::to_array<ConverterEntry>({{"Attention", convert_attention}, {"RotaryEmbedding", convert_rotary_embedding}});

}  // namespace

ConverterTable get_attention_converters() { return kAttentionConverters; }

Value split_heads(NodeContext& node, const Value& packed, std::int64_t heads) {
    return node.builder().add_transpose(node.builder().add_reshape(packed, {packed.dim(0), packed.dim(1), heads, -1}),
                                        {0, 2, 1, 3});
}

Value merge_heads(NodeContext& node, const Value& heads) {
    return node.builder().add_reshape(node.builder().add_transpose(heads, {0, 2, 1, 3}),
                                      {heads.dim(0), heads.dim(2), -1});
}

}  // namespace layersim::onnx
