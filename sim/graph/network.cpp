#include "sim/graph/network.hpp"

#include <boost/graph/adjacency_list.hpp>
#include <boost/graph/depth_first_search.hpp>

#include "sim/graph/shape_inference.hpp"
#include "sim/support/error.hpp"

namespace layersim {
namespace {

constexpr std::int64_t kMaxRepeatCount = 1'000'000'000;

void check_batch(std::int64_t batch) {
    if (batch < 1 || batch > kMaxBatch) throw InputError("the batch size is {}, but must be 1 to {}", batch, kMaxBatch);
}

void check_layer_fields(const Layer& layer) {
    if (layer.count < 1 || layer.count > kMaxRepeatCount) {
        throw InputError("layer '{}': count is {}, but must be 1 to {}", make_excerpt(layer.name), layer.count,
                         kMaxRepeatCount);
    }
    if (layer.checkpoint < 0) {
        throw InputError("layer '{}': checkpoint is {}, but must not be negative", make_excerpt(layer.name),
                         layer.checkpoint);
    }
    if (layer.autocast && *layer.autocast != DataType::fp32 && !is_half(*layer.autocast)) {
        throw InputError("layer '{}': autocast is {}, but must be fp16, bf16 or fp32", make_excerpt(layer.name),
                         get_name(*layer.autocast));
    }
}

Shape infer_layer_shape(const Layer& layer, std::span<const Shape> shapes, std::int64_t batch) {
    try {
        Shape shape = infer_shape(layer, shapes, batch);
        if (std::ranges::find(shape, 0) != shape.end()) throw InputError("output shape {} is empty", to_string(shape));
        return shape;
    } catch (const InputError& error) {
        throw InputError("layer '{}' ({}): {}", make_excerpt(layer.name), get_type_name(layer.operation), error.what());
    }
}

/// Lists each node after its dependencies. Unlike `boost::topological_sort`, it identifies a node of a cycle.
struct PostOrderVisitor : boost::default_dfs_visitor {
    TopologicalOrder* order;

    void back_edge(auto edge, const auto& graph) const { order->cycle_node = boost::source(edge, graph); }
    void finish_vertex(std::size_t node, const auto& /*graph*/) const { order->nodes.push_back(node); }
};

}  // namespace

/// An edge runs from a layer to each use of its output.
struct Network::Graph : boost::adjacency_list<boost::vecS, boost::vecS, boost::directedS> {
    std::vector<Layer> layers;  // Not vertex properties, which Boost copies whenever its storage grows.
};

Network::Network(NetworkInfo info, std::int64_t batch)
    : info_(std::move(info)), batch_(batch), graph_(std::make_unique<Graph>()) {
    check_batch(batch);
}

Network::Network(const Network& other) : Network(other.info_, other.batch_) {
    for (const Layer& layer : other.graph_->layers) add(layer);
}

Network::Network(Network&& other) noexcept = default;
Network::~Network() = default;

Network& Network::operator=(Network other) noexcept {
    info_ = std::move(other.info_);
    batch_ = other.batch_;
    has_batch_axis_ = other.has_batch_axis_;
    graph_ = std::move(other.graph_);
    shapes_ = std::move(other.shapes_);
    return *this;
}

LayerId Network::add(Layer layer) {
    const LayerId id = size();
    if (id == kMaxLayers) throw InputError("a network may have at most {} layers", kMaxLayers);
    if (std::ranges::any_of(layer.inputs, [&](LayerId input) { return input >= id; })) {
        throw InputError("layer '{}' has an input that does not precede it", make_excerpt(layer.name));
    }
    check_layer_fields(layer);
    shapes_.push_back(infer_layer_shape(layer, shapes_, batch_));

    if (!layer.inputs.empty()) resolve_attributes(layer.operation, shapes_[layer.inputs[0]]);
    has_batch_axis_ = has_batch_axis_ || (layer.shape && scales_with_batch(*layer.shape));
    boost::add_vertex(*graph_);
    for (const LayerId input : layer.inputs) boost::add_edge(input, id, *graph_);
    graph_->layers.push_back(std::move(layer));
    return id;
}

LayerId Network::add(std::string name, Operation operation, std::vector<LayerId> inputs, std::optional<Extents> shape) {
    return add(Layer{.name = std::move(name),
                     .operation = std::move(operation),
                     .inputs = std::move(inputs),
                     .shape = std::move(shape)});
}

const Layer& Network::operator[](LayerId id) const { return graph_->layers[id]; }

std::vector<LayerId> Network::get_consumers(LayerId id) const {
    const auto [first, last] = boost::adjacent_vertices(id, *graph_);
    return {first, last};
}

std::size_t Network::consumer_count(LayerId id) const { return boost::out_degree(id, *graph_); }

void Network::infer_shapes(std::int64_t batch, std::vector<Shape>& shapes) const {
    if (batch == batch_) {
        shapes = shapes_;
        return;
    }
    check_batch(batch);
    if (!has_batch_axis_) {
        throw InputError(
            "the batch size of '{}' is fixed at {}; export, trace or write it with a batch axis, or at batch size {}",
            make_excerpt(info_.name), batch_, batch);
    }
    shapes.resize(size());
    for (LayerId id = 0; id < size(); ++id) shapes[id] = infer_layer_shape(graph_->layers[id], shapes, batch);
}

void Network::set_batch(std::int64_t batch) {
    if (batch == batch_) return;
    std::vector<Shape> shapes;
    infer_shapes(batch, shapes);
    shapes_ = std::move(shapes);
    batch_ = batch;
}

TopologicalOrder sort_topologically(std::size_t node_count,
                                    std::span<const std::pair<std::size_t, std::size_t>> edges) {
    boost::adjacency_list<boost::vecS, boost::vecS, boost::directedS> dependencies(node_count);
    for (const auto& [before, after] : edges) boost::add_edge(after, before, dependencies);
    TopologicalOrder order;
    boost::depth_first_search(dependencies, boost::visitor(PostOrderVisitor{{}, &order}));
    return order;
}

}  // namespace layersim
