#include "sim/importers/onnx/converters/converters.hpp"

// Matmuls and recurrent layers.

namespace layersim::onnx {
namespace {

void convert_quantized_matmul(NodeContext& node, std::size_t right_input) {
    mark_quantized(node, node.input().type);
    Value result = add_matmul(node, node.input(), node.input(right_input));
    result.type = DataType::fp32;  // The kernel rescales the accumulators, so a following cast is a no-op.
    node.set_output(result);
}

void convert_grouped_matmul(NodeContext& node) {
    const Value& weights = node.input(1);
    const bool transposed = node.get_bool_attribute("transB");
    const ExpertsOp experts{.experts = weights.dim(0),
                            .top_k = std::min(node.input(2).dim(1), weights.dim(0)),
                            .out_features = weights.dim(transposed ? 1 : 2),
                            .in_features = weights.dim(transposed ? 2 : 1),
                            .bias = node.has_input(3)};
    const Shape shape = concat_shapes(node.input(2).shape, {node.input().dim(-1)});
    const Value rows = node.add_layer(CopyOp{CopyOp::Kind::gather}, {node.input(0), node.input(2)}, shape);
    node.set_output(experts.top_k == 0 ? Value{.shape = concat_shapes(node.input(2).shape, {experts.out_features})}
                                       : node.builder().add_weighted_layer(experts, rows, weights));
}

template <RecurrentOp::Cell cell>
void convert_standard_recurrent(NodeContext& node) {
    convert_recurrent(node, cell, 2);
}

constexpr auto kMatmulConverters = std::to_array<ConverterEntry>({
    {"GRU", convert_standard_recurrent<RecurrentOp::Cell::gru>},
    {"Gemm", [](NodeContext& node) { node.set_output(add_gemm(node, node.input(0), node.input(1), 2)); }},
    {"GroupedMatMul", convert_grouped_matmul},
    {"LSTM", convert_standard_recurrent<RecurrentOp::Cell::lstm>},
    {"MatMul", [](NodeContext& node) { node.set_output(add_matmul(node, node.input(0), node.input(1))); }},
    {"MatMulInteger", [](NodeContext& node) { convert_quantized_matmul(node, 1); }},
    {"QLinearMatMul", [](NodeContext& node) { convert_quantized_matmul(node, 3); }},
    {"RNN", convert_standard_recurrent<RecurrentOp::Cell::rnn>},
});

}  // namespace

ConverterTable get_matmul_converters() { return kMatmulConverters; }

Value add_matmul(NodeContext& node, const Value& left, const Value& right, bool right_transposed) {
    if (!right.is_constant() || right.shape.rank() != 2 || right.is_empty()) {
        return node.add_layer(MatmulOp{.trans_b = right_transposed}, {left, right});
    }
    const LinearOp linear{.out_features = right.dim(right_transposed ? 0 : 1),
                          .in_features = right.dim(right_transposed ? 1 : 0)};
    return node.builder().add_weighted_layer(linear, left, right);
}

Value add_gemm(NodeContext& node, const Value& left, const Value& right, std::size_t bias_input) {
    const Value rows =
        node.get_bool_attribute("transA") ? node.builder().add_transpose(left, make_transpose_order(left.shape)) : left;
    Value result = add_matmul(node, rows, right, node.get_bool_attribute("transB"));
    if (!node.has_input(bias_input)) return result;
    return add_pointwise(node, PointwiseOp::Function::add, {result, node.input(bias_input)});
}

void convert_recurrent(NodeContext& node, RecurrentOp::Cell cell, std::int64_t features_axis) {
    const Value& weights = node.input(1);
    const std::int64_t directions = weights.dim(0);
    const RecurrentOp op{.cell = cell,
                         .hidden = node.input(2).dim(features_axis),
                         .in_features = weights.dim(features_axis),
                         .bidirectional = directions == 2,
                         .batch_first = node.get_bool_attribute("layout"),
                         .bias = node.has_input(3)};
    const Value states = node.builder().add_weighted_layer(op, node.input(), weights);
    const Value directional_states =
        node.builder().add_reshape(states, {states.dim(0), states.dim(1), directions, op.hidden});
    node.set_output(op.batch_first ? directional_states
                                   : node.builder().add_transpose(directional_states, {0, 2, 1, 3}));
    for (const std::size_t index : {1U, 2U}) {
        if (!node.has_output(index)) continue;
        const Value final_state = node.builder().add_select(directional_states, op.batch_first ? 1 : 0, 0);
        node.set_output(index, op.batch_first ? final_state : node.builder().add_transpose(final_state, {1, 0, 2}));
    }
}

}  // namespace layersim::onnx
