#include "sim/importers/onnx/converters/converters.hpp"

// Operators with shape inference but no cost model. They are estimated from their bytes, and the report lists them.

namespace layersim::onnx {
namespace {

constexpr std::int64_t kComplexComponents = 2;

void add_unmodeled(NodeContext& node, const Shape& shape) {
    node.set_output(
        node.builder().add_layer(UnknownOp{std::string(node.proto().op_type)}, node.get_present_inputs(), shape));
}

void convert_dft(NodeContext& node) {
    constexpr std::int64_t kOpsetOfAxisInput = 20;
    const std::int64_t default_axis = node.opset() >= kOpsetOfAxisInput ? -2 : 1;
    const bool has_real_output = node.get_bool_attribute("onesided") && node.get_bool_attribute("inverse");
    Shape shape = node.input().shape;
    std::int64_t& length = shape[shape.normalize_axis(
        node.has_input(2) ? node.get_input_scalar(2) : node.get_int_attribute("axis", default_axis))];
    if (has_real_output) length = 2 * (length - 1);
    if (node.has_input(1)) length = node.get_input_scalar(1);
    if (node.get_bool_attribute("onesided") && !has_real_output) length = length / 2 + 1;
    shape.back() = has_real_output ? 1 : kComplexComponents;
    add_unmodeled(node, shape);
}

void convert_stft(NodeContext& node) {
    const std::int64_t length = node.has_input(3) ? node.get_input_scalar(3) : node.input(2).dim(0);
    const std::int64_t frames = to_dimension(1.0 * (node.input().dim(1) - length) / node.get_input_scalar(1) + 1);
    add_unmodeled(node, {node.input().dim(0), frames,
                         node.get_bool_attribute("onesided", true) ? length / 2 + 1 : length, kComplexComponents});
}

void convert_det(NodeContext& node) {
    const Shape& matrices = node.input().shape;
    add_unmodeled(node, slice_shape(matrices, 0, matrices.normalize_axis(-2)));
}

void convert_linear_attention(NodeContext& node) {
    const Value& queries = node.input(0);
    const std::int64_t query_heads = node.get_positive_attribute("q_num_heads");
    const std::int64_t value_heads =
        node.get_positive_attribute(node.get_int_attribute("v_num_heads", 0) > 0 ? "v_num_heads" : "kv_num_heads");
    const Shape state{value_heads, queries.dim(2) / query_heads, node.input(2).dim(2) / value_heads};
    add_unmodeled(
        node, {queries.dim(0), queries.dim(1), to_dimension(1.0 * std::max(query_heads, value_heads) * state.back())});
    node.set_auxiliary_output(1, concat_shapes({queries.dim(0)}, state));
    node.set_auxiliary_output(2, concat_shapes({queries.dim(0), queries.dim(1)}, state));
}

constexpr auto kUnmodeledConverters = std::to_array<ConverterEntry>({
    {"DFT", convert_dft},
    {"Det", convert_det},
    {"LinearAttention", convert_linear_attention},
    {"STFT", convert_stft},
});

}  // namespace

ConverterTable get_unmodeled_converters() { return kUnmodeledConverters; }

}  // namespace layersim::onnx
