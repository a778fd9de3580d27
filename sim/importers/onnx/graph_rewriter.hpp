#pragma once

#include <vector>

#include "sim/importers/onnx/graph_builder.hpp"

namespace layersim::onnx {

/// Replaces a builder's layers in place, and maintains each layer's consumer count.
class GraphRewriter {
public:
    using Function = PointwiseOp::Function;

    explicit GraphRewriter(GraphBuilder& builder);

    [[nodiscard]] LayerId size() const { return static_cast<LayerId>(consumer_counts_.size()); }
    Layer& operator[](LayerId id) { return builder_.layers[id]; }
    const Layer& operator[](LayerId id) const { return builder_.layers[id]; }
    Shape& shape(LayerId id) { return builder_.shapes[id]; }
    [[nodiscard]] const Shape& shape(LayerId id) const { return builder_.shapes[id]; }
    [[nodiscard]] LayerId input(LayerId id, std::size_t index = 0) const { return (*this)[id].inputs[index]; }
    /// A graph output counts as a consumer. A layer without consumers is dead.
    [[nodiscard]] std::size_t consumer_count(LayerId id) const { return consumer_counts_[id]; }

    [[nodiscard]] bool is_pointwise(LayerId id, Function function) const;
    [[nodiscard]] bool is_view(LayerId id, ViewOp::Kind kind) const;
    /// A multiplication or division by a scalar.
    [[nodiscard]] bool is_scaling(LayerId id) const;
    /// A weight, or a view of one.
    [[nodiscard]] bool is_weight(LayerId id) const;

    void replace_layer(LayerId id, Operation operation, std::vector<LayerId> inputs);
    void set_inputs(LayerId id, std::vector<LayerId> inputs);
    /// Turns the layer into an identity of `input`, which `skip_identity_inputs` then bypasses.
    void remove_layer(LayerId id, LayerId input) { replace_layer(id, ViewOp{}, {input}); }
    void skip_identity_inputs(LayerId id);

private:
    void release_inputs(std::vector<LayerId> ids);

    GraphBuilder& builder_;
    std::vector<std::size_t> consumer_counts_;
};

}  // namespace layersim::onnx
