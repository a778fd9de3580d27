#include "sim/importers/onnx/copy_insertion.hpp"

#include "sim/graph/strides.hpp"

namespace layersim::onnx {
namespace {

StridedShape permute_axes(const StridedShape& input, const Axes& order) {
    StridedShape result;
    for (const std::int32_t axis : order) {
        result.shape.push_back(input.shape[input.shape.normalize_axis(axis)]);
        result.strides.push_back(input.strides[input.shape.normalize_axis(axis)]);
    }
    return result;
}

StridedShape expand_strides(const StridedShape& input, const Shape& shape) {
    StridedShape result{.shape = shape};
    while (result.strides.rank() + input.shape.rank() < shape.rank()) result.strides.push_back(0);
    for (std::size_t axis = 0; axis < input.shape.rank(); ++axis) {
        result.strides.push_back(input.shape[axis] == 1 ? 0 : input.strides[axis]);
    }
    return result;
}

bool is_channels_last(const StridedShape& storage) {
    return storage.shape.rank() >= 4 && !storage.is_contiguous() &&
           storage == StridedShape::make_channels_last(storage.shape);
}

/// These layers have both NCHW and NHWC kernels.
bool is_image_kernel(const Layer& layer) {
    const auto* norm = layer.as<NormOp>();
    return layer.is<ConvOp, PoolOp>() || (norm != nullptr && norm->kind == NormOp::Kind::batch);
}

/// The strides of the layer's output, or nullopt if the layer needs a contiguous copy of `input`.
std::optional<StridedShape> infer_output_strides(const Layer& layer, const StridedShape& input, const Shape& shape) {
    const bool has_same_rank = shape.rank() == input.shape.rank();
    if (const auto* view = layer.as<ViewOp>()) {
        switch (view->kind) {
            case ViewOp::Kind::identity: return input;
            case ViewOp::Kind::transpose: return permute_axes(input, view->order);
            case ViewOp::Kind::expand: return expand_strides(input, shape);
            case ViewOp::Kind::slice:
                return has_same_rank ? StridedShape{shape, input.strides} : StridedShape::make_contiguous(shape);
            case ViewOp::Kind::flatten:
            case ViewOp::Kind::reshape: return input.try_view(StridedShape::make_contiguous(shape));
        }
    }
    if (layer.is<PointwiseOp>() && shape == input.shape) return input.make_dense();
    if (layer.is<AttentionOp>() && shape.rank() == 4) {  // The fused kernel writes [batch, length, heads, dim].
        return permute_axes(StridedShape::make_contiguous({shape[0], shape[2], shape[1], shape[3]}), {0, 2, 1, 3});
    }
    if ((is_image_kernel(layer) || layer.is<ConcatOp>()) && is_channels_last(input)) {
        return StridedShape::make_channels_last(shape);
    }
    const bool needs_contiguous =
        is_image_kernel(layer) || layer.is<NormOp, SoftmaxOp>() || (layer.is<LinearOp>() && shape.rank() > 2);
    return needs_contiguous && !input.is_contiguous() ? std::nullopt
                                                      : std::optional(StridedShape::make_contiguous(shape));
}

Layer make_copy_layer(const Layer& consumer, const Layer& source, const StridedShape& storage) {
    const bool is_transposed =
        storage.find_innermost_axis() != StridedShape::make_contiguous(storage.shape).find_innermost_axis();
    return {.name = consumer.name + "/copy",
            .operation = CopyOp{},
            .inputs = {consumer.inputs[0]},
            .dtype = source.dtype,
            .strided_in = {is_transposed, is_transposed}};
}

}  // namespace

Network build_network_with_copies(ImportedGraph graph, std::int64_t batch) {
    Network network(std::move(graph.info), batch);
    std::vector<LayerId> new_ids;
    std::vector<StridedShape> storage;
    storage.reserve(graph.layers.size());
    for (Layer& layer : graph.layers) {
        const Shape& shape = graph.shapes[storage.size()];
        const StridedShape input = layer.inputs.empty() ? StridedShape{} : storage[layer.inputs[0]];
        for (LayerId& id : layer.inputs) id = new_ids[id];
        const std::optional<StridedShape> output = infer_output_strides(layer, input, shape);
        if (!output) layer.inputs[0] = network.add(make_copy_layer(layer, network[layer.inputs[0]], input));
        layer.other_layout_in.nchw = is_image_kernel(layer) && is_channels_last(input);
        storage.push_back(output ? *output : StridedShape::make_contiguous(shape));
        new_ids.push_back(network.add(std::move(layer)));
    }
    return network;
}

}  // namespace layersim::onnx
