#pragma once

#include <memory>

#include "sim/graph/network.hpp"
#include "sim/graph/sizes.hpp"
#include "sim/importers/huggingface/config.hpp"
#include "sim/scenario/phase.hpp"

namespace layersim {

/// Which graph of a transformer to build.
struct TransformerBuildOptions {
    Phase phase = Phase::step;
    std::int64_t seq_len = 1;  ///< Of the prompt, in a generation.
    std::optional<Shape> image;
    bool serving = false;    ///< As a serving engine runs it, with fused projections and the last position's logits.
    bool use_cache = false;  ///< A single forward pass keeps its KV cache.
    std::optional<DataType> cache_dtype;
    /// The length of the KV cache, for a decoding step whose graph depends on it: see `expands_latent_cache`.
    std::int64_t cached_tokens = 0;

    /// Where the blocks are quantized, the type of the linear layers that are not.
    std::optional<DataType> unquantized_weight_dtype;
    bool uses_checkpoint_formats = false;
    std::optional<WeightFormat> block_format;  ///< Of every block, without the checkpoint's formats.

    bool operator==(const TransformerBuildOptions&) const = default;
};

/// At batch 1, with one block of each kind.
Network build_transformer(const std::shared_ptr<const TransformerConfig>& config,
                          const TransformerBuildOptions& options);

/// transformers expands the whole latent cache into keys and values at each decoding step. Serving engines attend to
/// the latent itself.
inline bool expands_latent_cache(const TransformerConfig& config, const TransformerBuildOptions& options) {
    return config.latent.cache_rank > 0 && !options.serving;
}

/// The whole model, as `--net` loads it.
Network import_transformer(TransformerConfig config, const NetworkSizes& sizes);

/// The length without --seq-len. It leaves positions for the generated tokens.
std::int64_t get_default_seq_len(const TransformerConfig& config, std::int64_t generated_count = 0);

/// Throws an InputError that names the field, unless the model takes that many positions.
void check_seq_len(const TransformerConfig& config, std::int64_t seq_len, std::int64_t generated_count = 0);

}  // namespace layersim
