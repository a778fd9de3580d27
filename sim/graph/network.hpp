#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "sim/graph/layer.hpp"

namespace layersim {

constexpr std::size_t kMaxLayers = 1'000'000;
constexpr std::int64_t kMaxBatch = std::int64_t{1} << 31;

struct TransformerConfig;

/// Properties of a whole network.
struct NetworkInfo {
    std::string name;
    std::optional<DataType> dtype;        ///< The type that the model was saved in.
    std::optional<std::int64_t> seq_len;  ///< The length that its sequences were given.
    /// What a transformer was built from, for building it again at another length or over several GPUs.
    std::shared_ptr<const TransformerConfig> config;
    bool transformer = false;
    bool hugging_face = false;       ///< Eager PyTorch decomposes its RMS norms and rotary embeddings.
    bool tanh_gelu = false;          ///< And its GELU too, as the tanh approximation.
    bool recorded_step = false;      ///< Its layers are all that ran: no backward pass or casts are to be added.
    bool compiled = false;           ///< The module was wrapped in `torch.compile`.
    bool cuda_graphs = false;        ///< In a mode that replays CUDA graphs.
    std::vector<std::string> notes;  ///< The importer's assumptions.
};

/// A directed acyclic graph of layers, each with its shape at the network's own batch. Layers are added after their
/// inputs, so their ids are an execution order. Threads may share a const network.
class Network {
public:
    explicit Network(NetworkInfo info = {}, std::int64_t batch = 1);
    Network(const Network& other);
    Network(Network&& other) noexcept;
    Network& operator=(Network other) noexcept;
    ~Network();

    /// Infers the layer's shape. Throws an InputError that names the layer if it is invalid.
    LayerId add(Layer layer);
    LayerId add(std::string name, Operation operation, std::vector<LayerId> inputs,
                std::optional<Extents> shape = std::nullopt);

    NetworkInfo& info() { return info_; }
    [[nodiscard]] const NetworkInfo& info() const { return info_; }

    [[nodiscard]] LayerId size() const { return static_cast<LayerId>(shapes_.size()); }
    const Layer& operator[](LayerId id) const;
    /// The layers that read this one's output, once for each use. The network's outputs have none.
    [[nodiscard]] std::vector<LayerId> get_consumers(LayerId id) const;
    [[nodiscard]] std::size_t consumer_count(LayerId id) const;

    [[nodiscard]] std::int64_t batch() const { return batch_; }
    [[nodiscard]] const Shape& shape(LayerId id) const { return shapes_[id]; }
    [[nodiscard]] std::span<const Shape> shapes() const { return shapes_; }
    /// Every layer's shape at another batch, by id. It allocates nothing when `shapes` is reused.
    void infer_shapes(std::int64_t batch, std::vector<Shape>& shapes) const;
    void set_batch(std::int64_t batch);

private:
    struct Graph;

    NetworkInfo info_;
    std::int64_t batch_;
    bool has_batch_axis_ = false;
    std::unique_ptr<Graph> graph_;
    std::vector<Shape> shapes_;
};

/// An order in which each edge's first node precedes its second. It is the identity if that is such an order.
/// If the graph has a cycle, `cycle_node` is a node on it.
struct TopologicalOrder {
    std::vector<std::size_t> nodes;
    std::optional<std::size_t> cycle_node;
};
TopologicalOrder sort_topologically(std::size_t node_count, std::span<const std::pair<std::size_t, std::size_t>> edges);

}  // namespace layersim
