#include "sim/importers/onnx/recognize.hpp"

namespace layersim::onnx {
namespace {

using Function = PointwiseOp::Function;

constexpr int kMaxPathLength = 8;

/// A layer that may occur between the two matmuls of attention: scale, soft cap, mask, cast or dropout.
bool is_score_transform(const GraphRewriter& rewriter, LayerId id) {
    using enum Function;
    const auto matches = [&](Function function) { return rewriter.is_pointwise(id, function); };
    return rewriter.consumer_count(id) == 1 &&
           (rewriter.is_view(id, ViewOp::Kind::reshape) || rewriter.is_scaling(id) ||
            std::ranges::any_of(std::array{add, sub, where, cast, dropout, tanh, max, clamp}, matches));
}

/// A backward path from a layer to a producer of a given operator type.
struct Path {
    LayerId end = 0;
    std::vector<LayerId> masks;  ///< The other inputs of the layers on the path.
    bool dropout = false;
};

template <class Op>
std::optional<Path> find_path(const GraphRewriter& rewriter, LayerId id, int remaining_steps = kMaxPathLength) {
    if (rewriter[id].is<Op>() && rewriter.consumer_count(id) == 1) return Path{.end = id};
    if (remaining_steps == 0 || !is_score_transform(rewriter, id)) return std::nullopt;
    for (const LayerId input : rewriter[id].inputs) {
        if (rewriter.shape(input).elements() != rewriter.shape(id).elements()) continue;
        std::optional<Path> path = find_path<Op>(rewriter, input, remaining_steps - 1);
        if (!path) continue;
        std::ranges::remove_copy(rewriter[id].inputs, std::back_inserter(path->masks), input);
        path->dropout = path->dropout || rewriter.is_pointwise(id, Function::dropout);
        return path;
    }
    return std::nullopt;
}

LayerId skip_scaling(const GraphRewriter& rewriter, LayerId id) {
    return rewriter.is_scaling(id) ? rewriter.input(id) : id;
}

Shape swap_last_axes(Shape shape) {
    std::swap(shape.back(), shape[shape.rank() - 2]);
    return shape;
}

/// The keys before the exporter transposed them for the matmul, if that layer exists.
std::optional<LayerId> find_untransposed_keys(const GraphRewriter& rewriter, LayerId id) {
    const Shape expected = swap_last_axes(rewriter.shape(id));
    bool is_transposed = false;
    for (int step = 0; step < 3 && rewriter[id].is<ViewOp>(); ++step) {
        is_transposed = is_transposed || rewriter.is_view(id, ViewOp::Kind::transpose);
        id = rewriter.input(id);
        if (is_transposed && rewriter.shape(id) == expected) return id;
    }
    return std::nullopt;
}

/// Replaces the `scores` layer by a view that transposes `keys` back.
void restore_key_layout(GraphRewriter& rewriter, LayerId scores, LayerId keys) {
    rewriter.replace_layer(scores, ViewOp{ViewOp::Kind::transpose, make_transpose_order(rewriter.shape(keys))}, {keys});
    rewriter.shape(scores) = swap_last_axes(rewriter.shape(keys));
    rewriter[scores].name += "/keys";
}

bool are_attention_shapes(const Shape& queries, const Shape& keys, const Shape& values, const Shape& output) {
    const std::size_t rank = output.rank();
    if (rank < 3 || queries.rank() != rank || keys.rank() != rank || values.rank() != rank) return false;
    const auto get_leading_axes = [&](const Shape& shape) { return slice_shape(shape, 0, rank - 1); };
    return get_leading_axes(queries) == get_leading_axes(output) &&
           get_leading_axes(keys) == get_leading_axes(values) && queries[rank - 3] % keys[rank - 3] == 0;
}

}  // namespace

bool recognize_attention(GraphRewriter& rewriter, LayerId id) {
    const auto* value_matmul = rewriter[id].as<MatmulOp>();
    if (value_matmul == nullptr || value_matmul->trans_a || value_matmul->trans_b) return false;
    const std::optional<Path> probabilities = find_path<SoftmaxOp>(rewriter, rewriter.input(id));
    if (!probabilities || !probabilities->masks.empty()) return false;
    const LayerId softmax = probabilities->end;
    const SoftmaxOp& op = *rewriter[softmax].as<SoftmaxOp>();
    if (op.log || rewriter.shape(softmax).normalize_axis(op.axis) + 1 != rewriter.shape(softmax).rank()) return false;
    const std::optional<Path> scores = find_path<MatmulOp>(rewriter, rewriter.input(softmax));
    if (!scores) return false;

    const MatmulOp score_matmul = *rewriter[scores->end].as<MatmulOp>();
    const LayerId queries = skip_scaling(rewriter, rewriter.input(scores->end, 0));
    const LayerId keys = skip_scaling(rewriter, rewriter.input(scores->end, 1));
    const LayerId values = rewriter.input(id, 1);
    if (score_matmul.trans_a || rewriter.shape(keys).rank() < 3) return false;
    const Shape key_shape = score_matmul.trans_b ? rewriter.shape(keys) : swap_last_axes(rewriter.shape(keys));
    if (!are_attention_shapes(rewriter.shape(queries), key_shape, rewriter.shape(values), rewriter.shape(id))) {
        return false;
    }

    const std::optional<LayerId> untransposed_keys =
        score_matmul.trans_b ? keys : find_untransposed_keys(rewriter, keys);
    std::vector<LayerId> inputs{queries, untransposed_keys.value_or(scores->end), values};
    inputs.insert(inputs.end(), scores->masks.begin(), scores->masks.end());
    rewriter.replace_layer(id, AttentionOp{.dropout = probabilities->dropout}, std::move(inputs));
    if (!untransposed_keys) restore_key_layout(rewriter, scores->end, keys);
    return true;
}

}  // namespace layersim::onnx
