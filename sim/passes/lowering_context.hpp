#pragma once

#include <span>
#include <unordered_map>
#include <vector>

#include "sim/graph/network.hpp"
#include "sim/ir/program.hpp"
#include "sim/passes/options.hpp"

// Each file in sim/passes/lowering/ defines `TensorId lowering::lower(const Op&, LoweringContext&)`, which appends a
// layer's instructions and returns its output. The `Derivative` of each instruction defines the layer's gradient.

namespace layersim {

/// How automatic mixed precision treats an operator.
enum class AutocastPolicy : std::uint8_t { promote, lower_precision, fp32 };

/// A layer's trainable tensors; `kNone` for one that it does not have.
struct LayerWeights {
    TensorId weight = kNone;
    TensorId bias = kNone;
};

/// The state of lowering one network, and the layer being lowered.
class LoweringContext {
public:
    LoweringContext(const Network& network, std::span<const Shape> shapes, const PassOptions& options,
                    Program& program);

    const Network& network;
    const std::span<const Shape> shapes;  ///< By layer.
    const PassOptions& options;
    Program& program;
    const bool is_recorded;         ///< The network is a recorded step, with its own casts and backward pass.
    const bool is_training;         ///< Dropout and batch statistics are on.
    std::vector<TensorId> outputs;  ///< By layer, up to the current one.

    /// Makes the layer current.
    const Layer& begin_layer(LayerId id);

    [[nodiscard]] LayerId layer_id() const { return layer_id_; }
    [[nodiscard]] const Layer& layer() const { return *layer_; }
    [[nodiscard]] const Numerics& numerics() const { return options.numerics; }
    [[nodiscard]] const Shape& output_shape() const { return shapes[layer_id_]; }
    [[nodiscard]] const Shape& get_input_shape(std::size_t index = 0) const { return shapes[layer_->inputs[index]]; }
    [[nodiscard]] TensorId get_input(std::size_t index = 0) const { return outputs[layer_->inputs[index]]; }
    /// All the inputs, in a buffer that the caller may modify and that the next call overwrites.
    std::vector<TensorId>& collect_inputs();

    /// How the first input is stored.
    [[nodiscard]] Layout get_layout() const;
    [[nodiscard]] Pass get_pass() const;
    [[nodiscard]] Elementwise::Access get_access() const;

    /// The half type, if the layer runs under the scenario's autocast or the model's own.
    [[nodiscard]] std::optional<DataType> get_autocast_type() const;
    /// Whether activations differ in type, because some of the network runs under autocast.
    [[nodiscard]] bool has_mixed_types() const { return has_mixed_types_; }
    [[nodiscard]] DataType get_output_type(AutocastPolicy policy) const;
    /// The storage type of a convolution's or a linear layer's weights.
    [[nodiscard]] DataType get_gemm_weight_type() const;
    /// The type that a GEMM computes in. A `requested` TF32 applies to fp32 operands, and a requested 8-bit type to a
    /// layer whose weights are no wider.
    [[nodiscard]] DataType get_compute_type(DataType requested, DataType operands, DataType weights) const;
    /// Casts a floating-point tensor where types are mixed. Returns any other, and `kNone`, unchanged.
    TensorId add_autocast(TensorId tensor, DataType type);

    /// The layer's parameters, with its weight stored as `weight_type`.
    LayerWeights add_weights(DataType weight_type);
    /// `kNone` if there are no elements.
    TensorId add_weight(double elements, DataType type, bool trainable);
    /// Adds an operator that reads those of `reads` that are not `kNone`, and writes the layer's output.
    TensorId add_operator(const Operator& op, TensorIds reads, DataType output_type);
    /// A Python variable keeps the tensor alive until that layer's forward pass has run.
    void extend_lifetime(TensorId tensor, LayerId last_layer);

private:
    bool has_mixed_types_;
    LayerId layer_id_ = 0;
    const Layer* layer_ = nullptr;
    std::vector<TensorId> input_buffer_;
    std::unordered_map<double, TensorId> weights_by_size_;
};

}  // namespace layersim
