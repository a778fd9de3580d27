#pragma once

#include "sim/importers/huggingface/builder.hpp"

namespace layersim {

/// Adds the layers that transformers are made of. Activations are [batch, positions, features].
class BlockBuilder {
public:
    using Function = PointwiseOp::Function;

    BlockBuilder(const TransformerConfig& config, const TransformerBuildOptions& options, Network& network);

    /// `memory` is the encoder's output for the decoder of an encoder-decoder model.
    LayerId add_stack(std::string_view name, std::span<const BlockGroup> groups, LayerId source, bool causal,
                      std::optional<LayerId> encoder_output = std::nullopt);

    LayerId add(std::string_view name, Operation operation, std::vector<LayerId> inputs);
    /// With an explicit shape: the batch, then these axes.
    LayerId add(std::string_view name, Operation operation, std::vector<LayerId> inputs, const Shape& sample);
    LayerId add(Layer layer);
    /// Tensor parallelism splits `shard_axis`, which a weight needs if no layer reads it.
    LayerId add_weight(std::string_view name, const Shape& shape,
                       std::optional<std::int64_t> shard_axis = std::nullopt);
    /// A linear or experts layer. Without a format, its weights are not quantized.
    LayerId add_with_format(Layer layer, const std::optional<WeightFormat>& format);
    /// One that is never quantized.
    LayerId add_linear(std::string_view name, LayerId source, std::int64_t features, bool bias);
    LayerId add_norm(std::string_view name, LayerId source);
    LayerId add_pointwise(std::string_view name, Function function, std::vector<LayerId> inputs);
    LayerId add_activation(std::string_view name, LayerId source);
    LayerId add_dropout(std::string_view name, LayerId source, bool is_enabled);
    [[nodiscard]] std::int64_t get_length(LayerId layer) const { return network_.shape(layer)[1]; }

private:
    struct QueryKeyValue {
        LayerId queries;
        LayerId keys;
        LayerId values;
    };

    /// The latent of a block's tokens, and their queries.
    struct LatentOperands {
        LayerId query_nope;
        LayerId query_rope;
        LayerId compressed;
        LayerId key_rope;
    };

    [[nodiscard]] std::optional<WeightFormat> get_format(Projection projection) const;
    LayerId add_block_layer(Layer layer, Projection projection);
    LayerId add_projection(std::string_view name, Projection projection, LayerId source, std::int64_t features,
                           bool bias);
    /// Whether one GEMM computes projections that are stored in the same format.
    [[nodiscard]] bool fuses(std::initializer_list<Projection> projections) const;

    template <class Branch>
    LayerId add_residual(std::string_view name, LayerId source, const Branch& branch);
    LayerId add_slice(std::string_view name, LayerId source, std::int64_t features);
    LayerId split_heads(std::string_view name, LayerId source, std::int64_t heads);
    LayerId add_attention(std::string_view name, const QueryKeyValue& heads, AttentionOp op);
    LayerId add_output_projection(std::string_view name, LayerId attention_output);
    QueryKeyValue add_qkv_projections(LayerId source);
    LayerId add_self_attention(LayerId source, const AttentionOp& op);
    LayerId add_latent_attention(LayerId source, const AttentionOp& op);
    LayerId add_expanded_attention(LatentOperands operands, AttentionOp op);
    LayerId add_absorbed_attention(const LatentOperands& operands, AttentionOp op);
    LayerId add_cross_attention(LayerId source, LayerId encoder_output);
    LayerId add_mlp(const std::string& name, LayerId source, std::int64_t width, bool is_shared_expert);
    LayerId add_mixture_of_experts(LayerId source);

    const TransformerConfig& config_;
    const ModelFamily& family_;
    const TransformerBuildOptions& options_;
    Network& network_;
    std::string prefix_;
    std::int64_t count_ = 1;
    BlockFormats formats_;  ///< The checkpoint's, of the current block.
};

}  // namespace layersim
