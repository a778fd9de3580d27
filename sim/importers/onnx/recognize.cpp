#include "sim/importers/onnx/recognize.hpp"

#include <bitset>
#include <set>

// Each pattern matches backwards from its last layer, `id`, and returns whether it replaced that layer.

namespace layersim::onnx {
namespace {

using Function = PointwiseOp::Function;
using Kind = NormOp::Kind;

constexpr std::size_t kMaxExpressionLayers = 12;

/// A subgraph of pointwise layers and means with a single argument.
struct Expression {
    LayerId argument = 0;
    std::bitset<64> functions;
    std::optional<LayerId> mean;

    [[nodiscard]] bool uses_function(Function function) const { return functions[static_cast<std::size_t>(function)]; }
    [[nodiscard]] bool uses_only_functions(std::initializer_list<Function> allowed) const {
        const auto used_count =
            std::ranges::count_if(allowed, [&](Function function) { return uses_function(function); });
        return static_cast<std::size_t>(used_count) == functions.count();
    }
};

bool is_mean(const Layer& layer) {
    const auto* reduce = layer.as<ReduceOp>();
    return reduce != nullptr && reduce->function == ReduceOp::Function::mean && reduce->keep_axes;
}

/// Traverses the inputs of `id` backwards, through pointwise layers and means, to their common ancestor.
std::optional<Expression> match_expression(const GraphRewriter& rewriter, LayerId id) {
    if (rewriter[id].inputs.size() != 2) return std::nullopt;
    Expression expression;
    std::set<LayerId> frontier(rewriter[id].inputs.begin(), rewriter[id].inputs.end());
    for (std::size_t step = 0; frontier.size() > 1; ++step) {
        const LayerId latest = frontier.extract(std::prev(frontier.end())).value();
        const Layer& layer = rewriter[latest];
        const auto* pointwise = layer.as<PointwiseOp>();
        if (step == kMaxExpressionLayers || (pointwise == nullptr && !is_mean(layer))) return std::nullopt;
        if (pointwise != nullptr) {
            expression.functions.set(static_cast<std::size_t>(pointwise->function));
        } else {
            expression.mean = latest;
        }
        frontier.insert(layer.inputs.begin(), layer.inputs.end());
    }
    expression.argument = *frontier.begin();
    return rewriter.shape(expression.argument) == rewriter.shape(id) ? std::optional(expression) : std::nullopt;
}

std::optional<Function> match_activation(const Expression& expression) {
    using enum Function;
    if (expression.uses_function(erf) && expression.uses_only_functions({erf, add, mul, div})) return gelu;
    if (expression.uses_function(tanh) && expression.uses_function(add) &&
        expression.uses_only_functions({tanh, add, mul, pow}))
        return gelu;
    if (expression.uses_function(tanh) && expression.uses_function(softplus) &&
        expression.uses_only_functions({tanh, softplus}))
        return mish;
    if (expression.uses_function(sigmoid) && expression.uses_only_functions({sigmoid, mul})) return silu;
    if (expression.uses_function(hardsigmoid) && expression.uses_only_functions({hardsigmoid})) return hardswish;
    if (expression.uses_function(relu6) && expression.uses_function(add) &&
        expression.uses_only_functions({relu6, add, mul, div}))
        return hardswish;
    return std::nullopt;
}

/// The first reduced axis as a negative index, if `mean` reduces the trailing axes.
std::optional<std::int64_t> find_trailing_axis(const GraphRewriter& rewriter, LayerId mean) {
    const Axes& axes = rewriter[mean].as<ReduceOp>()->axes;
    const Shape& shape = rewriter.shape(mean);
    const auto is_trailing = [&](std::int32_t axis) {
        return shape.normalize_axis(axis) + axes.size() >= shape.rank();
    };
    if (axes.empty() || axes.size() > shape.rank() || !std::ranges::all_of(axes, is_trailing)) return std::nullopt;
    return -static_cast<std::int64_t>(axes.size());
}

LayerId skip_cast(const GraphRewriter& rewriter, LayerId id) {
    return rewriter.is_pointwise(id, Function::cast) ? rewriter.input(id) : id;
}

/// x / sqrt(mean(x^2)) is an RMS norm, and a layer norm where x is y - mean(y).
bool recognize_norm(GraphRewriter& rewriter, LayerId id, const Expression& expression) {
    using enum Function;
    if (!expression.uses_function(sqrt) || !expression.uses_only_functions({sqrt, add, mul, div, pow, cast})) {
        return false;
    }
    const std::optional<std::int64_t> axis = find_trailing_axis(rewriter, *expression.mean);
    if (!axis) return false;
    const LayerId argument = expression.argument;
    const bool is_centered = rewriter.is_pointwise(argument, sub) &&
                             is_mean(rewriter[rewriter[argument].inputs.back()]) &&
                             rewriter.input(rewriter[argument].inputs.back()) == rewriter.input(argument);
    const NormOp norm{.kind = is_centered ? Kind::layer : Kind::rms, .axis = *axis, .weight = false, .bias = false};
    rewriter.replace_layer(id, norm, {skip_cast(rewriter, is_centered ? rewriter.input(argument) : argument)});
    return true;
}

bool recognize_expression(GraphRewriter& rewriter, LayerId id) {
    if (!rewriter.is_pointwise(id, Function::mul) && !rewriter.is_pointwise(id, Function::div)) return false;
    const std::optional<Expression> expression = match_expression(rewriter, id);
    if (!expression) return false;
    if (expression->mean) return recognize_norm(rewriter, id, *expression);
    const std::optional<Function> activation =
        rewriter.is_pointwise(id, Function::mul) ? match_activation(*expression) : std::nullopt;
    if (activation) rewriter.replace_layer(id, PointwiseOp{*activation}, {expression->argument});
    return activation.has_value();
}

/// Removes the final scale of a GELU, a hardswish or an integer matmul, which the producer's kernel applies.
bool fold_output_scale(GraphRewriter& rewriter, LayerId id) {
    if (!rewriter.is_scaling(id)) return false;
    const LayerId input = rewriter.input(id);
    const bool has_fused_scale = rewriter.is_pointwise(input, Function::gelu) ||
                                 rewriter.is_pointwise(input, Function::hardswish) || rewriter[input].weight_dtype;
    if (rewriter.consumer_count(input) != 1 || !has_fused_scale) return false;
    rewriter.remove_layer(id, input);
    return true;
}

/// Whether `constant`, broadcast to `tensor`, has exactly one value for each index of axes [first, last).
bool spans_axes(const Shape& constant, const Shape& tensor, std::size_t first, std::size_t last) {
    const std::size_t offset = tensor.rank() - constant.rank();
    if (first < offset) return false;
    const double expected = tensor.elements(first, last);
    return constant.elements() == expected && constant.elements(first - offset, last - offset) == expected;
}

/// The `weight` or `bias` flag under which `operation` can own a constant of that shape, or null.
bool* find_weight_flag(Operation& operation, bool is_scale, const Shape& constant, const Shape& output) {
    const auto spans = [&](std::size_t first, std::size_t last) { return spans_axes(constant, output, first, last); };
    if (auto* linear = std::get_if<LinearOp>(&operation)) {
        return !is_scale && spans(output.rank() - 1, output.rank()) ? &linear->bias : nullptr;
    }
    if (auto* conv = std::get_if<ConvOp>(&operation)) return !is_scale && spans(1, 2) ? &conv->bias : nullptr;
    auto* norm = std::get_if<NormOp>(&operation);
    if (norm == nullptr || norm->kind == Kind::local_response || norm->bias) return nullptr;
    if (!(norm->normalizes_trailing_axes() ? spans(output.normalize_axis(norm->axis), output.rank()) : spans(1, 2))) {
        return nullptr;
    }
    if (is_scale) return &norm->weight;
    return norm->kind == Kind::rms ? nullptr : &norm->bias;
}

/// Folds a multiplication by, or an addition of, a constant into the preceding layer.
bool fold_weight(GraphRewriter& rewriter, LayerId id) {
    const bool is_scale = rewriter.is_pointwise(id, Function::mul);
    if ((!is_scale && !rewriter.is_pointwise(id, Function::add)) || rewriter[id].inputs.size() != 2) return false;
    const std::size_t weight_index = rewriter.is_weight(rewriter.input(id, 0)) ? 0 : 1;
    const LayerId weight = rewriter.input(id, weight_index);
    const LayerId operand = rewriter.input(id, 1 - weight_index);
    const LayerId owner = skip_cast(rewriter, operand);
    const Shape& shape = rewriter.shape(id);
    if (!rewriter.is_weight(weight) || rewriter.shape(owner) != shape) return false;

    bool* has_weight = find_weight_flag(rewriter[owner].operation, is_scale, rewriter.shape(weight), shape);
    if (has_weight != nullptr && !*has_weight && rewriter.consumer_count(operand) == 1 &&
        rewriter.consumer_count(owner) == 1) {
        *has_weight = true;
        rewriter.remove_layer(id, owner);
        return true;
    }
    // Models from Caffe follow each batch norm with a Scale layer.
    const auto* norm = rewriter[operand].as<NormOp>();
    if (!is_scale || norm == nullptr || norm->kind != Kind::batch || !spans_axes(rewriter.shape(weight), shape, 1, 2)) {
        return false;
    }
    rewriter.replace_layer(id, NormOp{.kind = Kind::scale, .bias = false}, {operand});
    return true;
}

/// PyTorch exports a group norm as an instance norm between two reshapes.
bool recognize_group_norm(GraphRewriter& rewriter, LayerId id) {
    if (!rewriter.is_view(id, ViewOp::Kind::reshape)) return false;
    const LayerId norm_id = rewriter.input(id);
    const auto* norm = rewriter[norm_id].as<NormOp>();
    if (norm == nullptr || norm->kind != Kind::instance ||
        !rewriter.is_view(rewriter.input(norm_id), ViewOp::Kind::reshape)) {
        return false;
    }
    const LayerId image = rewriter.input(rewriter.input(norm_id));
    const Shape& shape = rewriter.shape(id);
    const std::int64_t groups = rewriter.shape(norm_id)[1];
    if (rewriter.shape(image) != shape || shape.rank() < 2 || shape[1] % groups != 0) return false;
    rewriter.replace_layer(id, NormOp{.kind = Kind::group, .groups = groups, .weight = false, .bias = false}, {image});
    return true;
}

bool recognize_global_pool(GraphRewriter& rewriter, LayerId id) {
    if (!is_mean(rewriter[id])) return false;
    const Shape& image = rewriter.shape(rewriter.input(id));
    if (image.rank() != 4 || find_trailing_axis(rewriter, id) != -2 || rewriter.shape(id).elements(2) != 1) {
        return false;
    }
    rewriter.replace_layer(id, PoolOp{.kind = Pooling::Kind::average, .output = {1}}, {rewriter.input(id)});
    return true;
}

/// A QuantizeLinear-DequantizeLinear pair only annotates a tensor's range for the adjacent kernels.
bool remove_qdq_pair(GraphRewriter& rewriter, LayerId id) {
    if (!rewriter.is_pointwise(id, Function::dequantize) ||
        !rewriter.is_pointwise(rewriter.input(id), Function::quantize)) {
        return false;
    }
    rewriter.remove_layer(id, rewriter.input(rewriter.input(id)));
    return true;
}

/// PyTorch's fused attention is exported with where(isnan(p), 0, p) on its probabilities.
bool remove_nan_guard(GraphRewriter& rewriter, LayerId id) {
    if (!rewriter.is_pointwise(id, Function::where) || rewriter[id].inputs.size() != 2) return false;
    const LayerId condition = rewriter.input(id, 0);
    const LayerId guarded = rewriter.input(id, 1);
    if (!rewriter[guarded].is<SoftmaxOp>() || rewriter[condition].inputs != std::vector{guarded}) return false;
    rewriter.remove_layer(id, guarded);
    return true;
}

constexpr std::array kPatterns{remove_qdq_pair,   remove_nan_guard,     fold_weight,        recognize_expression,
                               fold_output_scale, recognize_group_norm, recognize_attention};

}  // namespace

void recognize_patterns(GraphRewriter& rewriter) {
    for (LayerId id = 0; id < rewriter.size(); ++id) {
        if (rewriter.consumer_count(id) == 0) continue;
        rewriter.skip_identity_inputs(id);
        for (const auto pattern : kPatterns) {
            if (pattern(rewriter, id)) break;
        }
    }
    // The means that remain belong to no norm.
    for (LayerId id = 0; id < rewriter.size(); ++id) {
        if (rewriter.consumer_count(id) > 0) recognize_global_pool(rewriter, id);
    }
}

}  // namespace layersim::onnx
