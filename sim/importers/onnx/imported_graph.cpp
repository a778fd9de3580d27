#include "sim/importers/onnx/imported_graph.hpp"

#include "sim/importers/onnx/recognize.hpp"

namespace layersim::onnx {
namespace {

using Function = PointwiseOp::Function;

/// ONNX has no in-place flag, so this follows the convention of PyTorch model code.
bool is_in_place(const GraphRewriter& rewriter, LayerId id) {
    using enum Function;
    const auto matches = [&](Function function) { return rewriter.is_pointwise(id, function); };
    if (!std::ranges::any_of(std::array{relu, relu6, hardswish, add}, matches)) return false;
    const LayerId input = rewriter.input(id);
    const Layer& producer = rewriter[input];
    const bool is_temporary = producer.is<ConvOp, NormOp>() || rewriter.is_pointwise(input, add);
    return is_temporary && rewriter.consumer_count(input) == 1 && rewriter.shape(input) == rewriter.shape(id);
}

/// A scatter of (destination, indices, updates) whose destination nothing else reads, as `index_put_` exports.
bool is_in_place_scatter(const GraphRewriter& rewriter, LayerId id) {
    const auto* copy = rewriter[id].as<CopyOp>();
    if (copy == nullptr || copy->kind != CopyOp::Kind::scatter || rewriter[id].inputs.size() != 3) return false;
    LayerId destination = rewriter.input(id);
    while (rewriter[destination].is<ViewOp>() && rewriter.consumer_count(destination) == 1) {
        if (rewriter.is_view(destination, ViewOp::Kind::expand)) return false;
        destination = rewriter.input(destination);
    }
    return rewriter.consumer_count(destination) == 1 && !rewriter.is_weight(destination);
}

/// The first input is retained even without consumers, because it defines the batch size.
ImportedGraph remove_dead_layers(GraphRewriter& rewriter) {
    ImportedGraph graph;
    std::vector<LayerId> new_ids(rewriter.size());
    for (LayerId id = 0; id < rewriter.size(); ++id) {
        if (rewriter.consumer_count(id) == 0 && id != 0) continue;
        if (rewriter.is_view(id, ViewOp::Kind::identity)) {
            new_ids[id] = new_ids[rewriter.input(id)];
            continue;
        }
        for (LayerId& input : rewriter[id].inputs) input = new_ids[input];
        new_ids[id] = static_cast<LayerId>(graph.layers.size());
        graph.layers.push_back(std::move(rewriter[id]));
        graph.shapes.push_back(rewriter.shape(id));
    }
    return graph;
}

/// The model's own data types are only the scenario's default, so layers must not pin them.
void clear_default_types(ImportedGraph& graph, DataType weight_type) {
    std::optional<DataType>& default_type = graph.info.dtype;
    if (!default_type && is_half(weight_type)) default_type = weight_type;
    for (Layer& layer : graph.layers) {
        if (layer.dtype == weight_type) layer.dtype.reset();
        if (layer.weight_dtype == default_type) layer.weight_dtype.reset();
    }
}

}  // namespace

ImportedGraph finalize_graph(GraphBuilder builder) {
    GraphRewriter rewriter(builder);
    recognize_patterns(rewriter);
    for (LayerId id = 0; id < rewriter.size(); ++id) {
        if (is_in_place(rewriter, id)) std::get<PointwiseOp>(rewriter[id].operation).in_place = true;
        if (is_in_place_scatter(rewriter, id)) std::get<CopyOp>(rewriter[id].operation).in_place = true;
    }
    ImportedGraph graph = remove_dead_layers(rewriter);
    graph.info = std::move(builder.info);
    graph.info.transformer =
        std::ranges::any_of(graph.layers, [](const Layer& layer) { return layer.is<AttentionOp>(); });
    clear_default_types(graph, builder.get_weight_type());
    return graph;
}

}  // namespace layersim::onnx
