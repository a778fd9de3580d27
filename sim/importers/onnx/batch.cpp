#include "sim/importers/onnx/batch.hpp"

#include "sim/graph/shape_inference.hpp"
#include "sim/importers/onnx/copy_insertion.hpp"
#include "sim/support/error.hpp"

namespace layersim::onnx {
namespace {

/// The location of the batch in a tensor: `axis` factors into `outer_size` x batch x an inner size.
struct BatchPosition {
    std::size_t axis = 0;
    double outer_size = 1;
};

/// Propagates the batch axis through the layers, and verifies each one by shape inference at twice the batch size.
class BatchAxisPropagator {
public:
    explicit BatchAxisPropagator(std::int64_t batch) : batch_(batch) {}

    void add_layer(Layer layer, const Shape& shape) {
        for (LayerId& input : layer.inputs) input = new_ids_[input];
        const auto batched_input =
            std::ranges::find_if(layer.inputs, [&](LayerId input) { return positions_[input].has_value(); });
        double outer_size = 1;
        if (batched_input != layer.inputs.end()) {
            const LayerId source = *batched_input;
            outer_size = positions_[source]->outer_size;
            if (const auto position = layer.shape ? find_explicit_position(layer, source, shape) : std::nullopt) {
                scale_with_batch((*layer.shape)[position->axis], shape[position->axis]);
                outer_size = position->outer_size;
            }
            rebatch_constants(layer, source);
        }
        new_ids_.push_back(append_layer(std::move(layer), shape, outer_size));
    }

    /// The graph has the shapes at twice the batch size, because batch size 1 hides copies that larger ones need.
    ImportedGraph finish_graph(NetworkInfo info) {
        return {std::move(layers_), std::move(doubled_shapes_), std::move(info)};
    }

private:
    void scale_with_batch(Extent& extent, std::int64_t size) const { extent = {.per_sample = size / batch_}; }

    /// A reshape preserves element order, so the element count ahead of the batch is unchanged.
    [[nodiscard]] std::optional<BatchPosition> find_reshaped_position(const Shape& input, BatchPosition position,
                                                                      const Shape& output) const {
        const double leading_elements = input.elements(0, position.axis) * position.outer_size;
        std::size_t axis = 0;
        while (axis < output.rank() && output.elements(0, axis + 1) < leading_elements * batch_) ++axis;
        // At batch size 1, a batch on the boundary of two axes maps to an axis of size 1 there. If there is none, it
        // merges with the next axis, unless that is the last (feature) axis.
        if (batch_ == 1 && axis < output.rank() && output.elements(0, axis + 1) == leading_elements &&
            leading_elements > 1) {
            const bool merges_with_next =
                axis + 2 < output.rank() || (axis + 1 < output.rank() && output[axis + 1] == 1);
            if (merges_with_next) ++axis;
        }
        if (axis == output.rank() || output[axis] % batch_ != 0) return std::nullopt;
        return BatchPosition{axis, leading_elements / output.elements(0, axis)};
    }

    /// Other layers preserve the batch axis, indexed from the first or the last axis.
    [[nodiscard]] std::optional<BatchPosition> find_explicit_position(const Layer& layer, LayerId source,
                                                                      const Shape& output) const {
        const Shape& input = shapes_[source];
        const BatchPosition position = *positions_[source];
        const auto* view = layer.as<ViewOp>();
        if (view != nullptr && view->kind == ViewOp::Kind::reshape) {
            return find_reshaped_position(input, position, output);
        }
        std::array axes{position.axis, position.axis + output.rank() - input.rank()};
        if (view != nullptr && view->kind == ViewOp::Kind::expand) axes[0] = axes[1];
        for (const std::size_t axis : axes) {
            if (axis < output.rank() && output[axis] == input[position.axis]) {
                return BatchPosition{axis, position.outer_size};
            }
        }
        // A slice or a repeat of an axis that contains the batch.
        const bool is_divisible = axes[0] < output.rank() && output[axes[0]] % batch_ == 0;
        return is_divisible ? std::optional(BatchPosition{axes[0]}) : std::nullopt;
    }

    /// An exporter expands constants, such as a class token or a mask, to the batch size of the export.
    void rebatch_constants(Layer& layer, LayerId source) {
        const bool is_concat = layer.is<ConcatOp>();
        if (!is_concat && !layer.is<PointwiseOp, MatmulOp, AttentionOp>()) return;
        const std::size_t trailing_rank = shapes_[source].rank() - positions_[source]->axis;
        if (layer.is<MatmulOp>() && trailing_rank <= 2) return;
        const std::int64_t size = shapes_[source][positions_[source]->axis];
        for (LayerId& input : layer.inputs) {
            const Shape shape = shapes_[input];
            const std::size_t axis = shape.rank() - trailing_rank;
            const bool broadcasts = size == 1 && !is_concat && !layer.is<AttentionOp>();
            if (positions_[input] || trailing_rank > shape.rank() || shape[axis] != size || broadcasts) continue;
            Layer view{.name = layers_[input].name + "/batch",
                       .operation = ViewOp{ViewOp::Kind::slice},
                       .inputs = {input},
                       .shape = make_fixed_extents(shape),
                       .dtype = layers_[input].dtype};
            scale_with_batch((*view.shape)[axis], size);
            input = append_layer(std::move(view), shape, 1);
        }
    }

    LayerId append_layer(Layer layer, const Shape& shape, double outer_size) {
        Shape doubled;
        try {
            doubled = infer_shape(layer, doubled_shapes_, 2 * batch_);
        } catch (const InputError& error) {
            throw InputError("at batch {}, layer '{}' fails: {}", 2 * batch_, make_excerpt(layer.name), error.what());
        }
        std::optional<BatchPosition> position;
        for (std::size_t axis = 0; axis < shape.rank(); ++axis) {
            if (doubled[axis] == shape[axis]) continue;
            if (position) {
                throw InputError("two axes of layer '{}' would scale with the batch size", make_excerpt(layer.name));
            }
            position = BatchPosition{axis, outer_size};
        }
        layers_.push_back(std::move(layer));
        shapes_.push_back(shape);
        doubled_shapes_.push_back(doubled);
        positions_.push_back(position);
        return static_cast<LayerId>(layers_.size() - 1);
    }

    std::int64_t batch_;
    std::vector<LayerId> new_ids_;
    std::vector<Layer> layers_;
    std::vector<Shape> shapes_;
    std::vector<Shape> doubled_shapes_;
    std::vector<std::optional<BatchPosition>> positions_;
};

}  // namespace

Network generalize_symbolic_batch(ImportedGraph graph) {
    for (Layer& layer : graph.layers) {
        if (!layer.shape) continue;
        for (Extent& extent : *layer.shape) {
            if (extent.fixed < kSentinelBatch / 3) continue;
            if (extent.fixed % kSentinelBatch != 0) {
                throw InputError("dimension {} is not a multiple of the batch size", extent.fixed);
            }
            extent = {.per_sample = extent.fixed / kSentinelBatch};
        }
    }
    return build_network_with_copies(std::move(graph), 1);
}

Network generalize_static_batch(ImportedGraph graph, std::int64_t batch) {
    BatchAxisPropagator propagator(batch);
    for (std::size_t id = 0; Layer& layer : graph.layers) propagator.add_layer(std::move(layer), graph.shapes[id++]);
    return build_network_with_copies(propagator.finish_graph(std::move(graph.info)), batch);
}

Network build_fixed_batch_network(ImportedGraph graph, std::int64_t batch) {
    for (std::size_t id = 0; Layer& layer : graph.layers) {
        if (layer.is<InputOp>()) layer.shape = make_fixed_extents(graph.shapes[id]);
        ++id;
    }
    return build_network_with_copies(std::move(graph), batch);
}

}  // namespace layersim::onnx
