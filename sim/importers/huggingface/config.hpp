#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "hardware/data_type.hpp"
#include "sim/importers/huggingface/family.hpp"
#include "sim/importers/huggingface/weight_format.hpp"

namespace layersim {

constexpr std::string_view kConfigFileName = "config.json";

/// What follows the last block, as the config's `architectures` names it.
enum class ModelHead : std::uint8_t {
    none,
    encoder_only,  ///< The encoder of an encoder-decoder model.
    language_model,
    masked_language_model,
    pretraining,
    sequence_classification,
    token_classification,
};

/// `count` blocks of one kind. They need not be adjacent in the model.
struct BlockGroup {
    std::int64_t first = 0;
    std::int64_t count = 0;
    bool sliding = false;
    bool sparse = false;
    BlockFormats formats{};
};

/// What a quantized checkpoint stores, beside the `formats` of its blocks.
struct CheckpointQuantization {
    std::optional<WeightFormat> main_format;  ///< The one with the fewest bits. It sets the type of the GEMMs.
    std::optional<WeightFormat> head_format;
    std::optional<DataType> cache_type;
};

struct ExpertSizes {
    std::int64_t count = 0;
    std::int64_t top_k = 0;
    std::int64_t width = 0;
    std::int64_t shared_width = 0;  ///< Of the dense experts that every token visits.
};

/// Multi-head latent attention: queries and keys pass through low-rank projections.
struct LatentSizes {
    std::int64_t query_rank = 0;  ///< 0 where queries are projected directly.
    std::int64_t cache_rank = 0;
    std::int64_t rotary_dim = 0;
};

struct ImageSizes {
    std::int64_t channels = 0;
    std::int64_t side = 0;
    std::int64_t patch = 0;
};

struct DropoutFlags {
    bool embedding = false;
    bool attention = false;
    bool residual = false;
};

/// A validated Hugging Face config, with the defaults of its model type filled in.
struct TransformerConfig {
    std::string name;
    ModelFamily family;  ///< With the config's own choices, such as biases, applied.
    ModelHead head = ModelHead::none;
    std::string activation;

    std::int64_t hidden = 0;
    std::int64_t embedding_width = 0;
    std::int64_t mlp_width = 0;
    std::int64_t heads = 0;
    std::int64_t kv_heads = 0;
    std::int64_t head_dim = 0;
    std::int64_t value_dim = 0;
    std::int64_t vocab_size = 0;
    std::int64_t token_types = 0;
    std::int64_t labels = 0;
    std::int64_t position_rows = 0;   ///< Of a learned table of positions, or of relative distances.
    std::int64_t position_limit = 0;  ///< 0 where the model has none.
    std::int64_t window = 0;
    std::int64_t decoder_layers = 0;           ///< Of an encoder-decoder model.
    std::int64_t vision_tower_parameters = 0;  ///< A vision tower that text does not pass through.

    std::vector<BlockGroup> blocks;
    std::vector<BlockGroup> decoder_blocks;  ///< Of an encoder-decoder model.
    ExpertSizes experts;
    LatentSizes latent;
    ImageSizes image;
    DropoutFlags dropout;
    bool tied_embeddings = false;
    bool has_logit_softcapping = false;
    bool has_attention_softcapping = false;
    bool use_cache = true;                     ///< Whether a forward pass under transformers returns its KV cache.
    bool defaults_to_eager_attention = false;  ///< Under transformers.
    bool selects_flash_kernel = false;         ///< `attn_implementation` names FlashAttention or FlexAttention.

    std::optional<DataType> type;
    CheckpointQuantization quantization;

    std::string position_limit_key;  ///< As this config names it, for later errors.
};

/// Whether JSON text has the keys of a Hugging Face config and not those of a network file.
bool is_transformer_config(std::string_view json);

/// Also reads the `hf_quant_config.json` beside a `path` that ends in `kConfigFileName`.
/// Throws an InputError that names the file and the field.
TransformerConfig parse_transformer_config(std::string_view json, const std::string& path);

/// A common model by a name such as "llama-3.1-8b".
std::optional<TransformerConfig> find_built_in_transformer(std::string_view name);
Names get_built_in_transformer_names();

}  // namespace layersim
