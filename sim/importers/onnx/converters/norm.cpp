#include <cmath>
#include <numeric>

#include "sim/importers/onnx/converters/converters.hpp"

// Norms, softmax, reductions and losses.

namespace layersim::onnx {
namespace {

using NormKind = NormOp::Kind;
using Reduce = ReduceOp::Function;

constexpr std::int64_t kOpsetOfSingleAxisSoftmax = 13;

void convert_batch_norm(NodeContext& node) {
    node.set_output(add_norm(node, {.kind = NormKind::batch}, node.input(), 1, 2));
    for (std::size_t index = 1; index < node.proto().outputs.size(); ++index) {
        node.set_auxiliary_output(index, node.input(1).shape);
    }
}

template <NormKind kind>
void convert_trailing_norm(NodeContext& node) {
    const std::int64_t axis = node.get_int_attribute("axis", -1);
    node.set_output(add_norm(node, {.kind = kind, .axis = axis}, node.input(), 1, 2));
    Shape statistics = node.input().shape;
    for (std::size_t index = statistics.normalize_axis(axis); index < statistics.rank(); ++index) statistics[index] = 1;
    node.set_auxiliary_output(1, statistics);
    node.set_auxiliary_output(2, statistics);
}

void convert_group_norm(NodeContext& node) {
    node.set_output(node.add_layer(NormOp{.kind = NormKind::group, .groups = node.get_positive_attribute("num_groups")},
                                   {node.input()}));
}

void convert_mean_variance_norm(NodeContext& node) {
    node.set_output(add_norm(node, {.kind = node.input().shape.rank() > 2 ? NormKind::instance : NormKind::layer},
                             node.input(), 1, 2));
}

void convert_lp_norm(NodeContext& node) {
    const ReduceOp norm{
        .function = Reduce::norm, .axes = {to_int32(node.get_int_attribute("axis", -1))}, .keep_axes = true};
    node.set_output(
        add_pointwise(node, PointwiseOp::Function::div, {node.input(), node.add_layer(norm, {node.input()})}));
}

void convert_softmax(NodeContext& node, bool log) {
    const Value& input = node.input();
    const bool is_single_axis = node.opset() >= kOpsetOfSingleAxisSoftmax;
    const std::int64_t position = node.get_int_attribute("axis", is_single_axis ? -1 : 1);
    const std::size_t axis = input.shape.normalize_axis(position);
    if (is_single_axis || input.shape.elements(axis + 1) == 1) {
        return node.set_output(node.add_layer(SoftmaxOp{position, log}, {input}));
    }
    const Value rows = node.builder().add_reshape(input, concat_shapes(slice_shape(input.shape, 0, axis), {-1}));
    node.set_output(node.builder().add_reshape(node.add_layer(SoftmaxOp{-1, log}, {rows}), input.shape));
}

using Fold = double (*)(double, double);

void convert_reduce(NodeContext& node, Reduce function, Fold fold = nullptr, double initial_value = 0) {
    const Value& input = node.input();
    const ReduceOp op{.function = function,
                      .axes = to_axes(node.get_ints_attribute_or_input("axes", 1)),
                      .keep_axes = node.get_bool_attribute("keepdims", true)};
    if (op.axes.empty() && node.get_bool_attribute("noop_with_empty_axes")) return node.set_output(input);
    const Value result = node.add_layer(op, {input});
    if (fold == nullptr || !input.numbers || result.shape.elements() != 1) return node.set_output(result);
    node.set_output(
        make_constant(result, {std::accumulate(input.numbers->begin(), input.numbers->end(), initial_value, fold)}));
}

template <Reduce function>
void convert_unfolded_reduce(NodeContext& node) {
    convert_reduce(node, function);
}

void convert_arg_max(NodeContext& node) {
    const ReduceOp op{.function = Reduce::argmax,
                      .axes = {to_int32(node.get_int_attribute("axis", 0))},
                      .keep_axes = node.get_bool_attribute("keepdims", true)};
    node.set_output(node.add_layer(op, {node.input()}, {}, DataType::int64));
}

void convert_nll_loss(NodeContext& node, const Value& log_probabilities) {
    const Value losses =
        node.add_layer(CopyOp{CopyOp::Kind::gather}, {log_probabilities, node.input(1)}, node.input(1).shape);
    node.set_output(
        node.get_string_attribute("reduction") == "none" ? losses : node.add_layer(ReduceOp{Reduce::mean}, {losses}));
}

void convert_cross_entropy(NodeContext& node) {
    const Value log_probabilities = node.add_layer(SoftmaxOp{.axis = 1, .log = true}, {node.input()});
    convert_nll_loss(node, log_probabilities);
    node.set_output(1, log_probabilities);
}

constexpr auto kNormConverters = std::to_array<ConverterEntry>({
    {"ArgMax", convert_arg_max},
    {"ArgMin", convert_arg_max},
    {"BatchNormalization", convert_batch_norm},
    {"GroupNormalization", convert_group_norm},
    {"Hardmax", [](NodeContext& node) { convert_softmax(node, false); }},
    {"InstanceNormalization",
     [](NodeContext& node) { node.set_output(add_norm(node, {.kind = NormKind::instance}, node.input(), 1, 2)); }},
    {"LRN",
     [](NodeContext& node) {
         node.set_output(node.add_layer(NormOp{.kind = NormKind::local_response}, {node.input()}));
     }},
    {"LayerNormalization", convert_trailing_norm<NormKind::layer>},
    {"LogSoftmax", [](NodeContext& node) { convert_softmax(node, true); }},
    {"LpNormalization", convert_lp_norm},
    {"MeanVarianceNormalization", convert_mean_variance_norm},
    {"NegativeLogLikelihoodLoss", [](NodeContext& node) { convert_nll_loss(node, node.input()); }},
    {"RMSNormalization", convert_trailing_norm<NormKind::rms>},
    {"ReduceL1", convert_unfolded_reduce<Reduce::norm>},
    {"ReduceL2", convert_unfolded_reduce<Reduce::norm>},
    {"ReduceLogSum", convert_unfolded_reduce<Reduce::sum>},
    {"ReduceLogSumExp", convert_unfolded_reduce<Reduce::sum>},
    {"ReduceMax",
     [](NodeContext& node) {
         convert_reduce(node, Reduce::max, [](double x, double y) { return std::max(x, y); }, -HUGE_VAL);
     }},
    {"ReduceMean", convert_unfolded_reduce<Reduce::mean>},
    {"ReduceMin",
     [](NodeContext& node) {
         convert_reduce(node, Reduce::max, [](double x, double y) { return std::min(x, y); }, HUGE_VAL);
     }},
    {"ReduceProd",
     [](NodeContext& node) { convert_reduce(node, Reduce::sum, [](double x, double y) { return x * y; }, 1); }},
    {"ReduceSum",
     [](NodeContext& node) { convert_reduce(node, Reduce::sum, [](double x, double y) { return x + y; }); }},
    {"ReduceSumSquare", convert_unfolded_reduce<Reduce::norm>},
    {"SimplifiedLayerNormalization", convert_trailing_norm<NormKind::rms>},
    {"Softmax", [](NodeContext& node) { convert_softmax(node, false); }},
    {"SoftmaxCrossEntropyLoss", convert_cross_entropy},
});

}  // namespace

ConverterTable get_norm_converters() { return kNormConverters; }

Value add_norm(NodeContext& node, NormOp norm, const Value& input, std::size_t weight_input, std::size_t bias_input) {
    norm.weight = node.has_input(weight_input);
    norm.bias = node.has_input(bias_input);
    if (!norm.weight) return node.add_layer(norm, {input});

    const Value& weight = node.input(weight_input);
    if (norm.kind == NormKind::layer || norm.kind == NormKind::rms) {
        broadcast_shapes(input.shape, weight.shape);
    } else if (weight.dim(0) != input.dim(1)) {
        throw InputError("channel mismatch: the scale has {} channels, but input shape {} has {}", weight.dim(0),
                         to_string(input.shape), input.dim(1));
    }
    // Exporters deduplicate equal tensors, so a shared constant does not imply tied weights.
    return weight.is_constant() ? node.add_layer(norm, {input})
                                : node.builder().add_weighted_layer(norm, input, weight);
}

}  // namespace layersim::onnx
