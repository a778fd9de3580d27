#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace layersim {

/// What checkpoints call a block's linear layers, for the module lists of quantization configs. Alternative names are
/// separated by spaces. The defaults are Llama's.
struct ModuleNames {
    std::string_view block_lists = "model.layers";  ///< A block is this, a dot and its index.
    std::string_view query = "self_attn.q_proj";
    std::string_view key = "self_attn.k_proj";
    std::string_view value = "self_attn.v_proj";
    std::string_view output = "self_attn.o_proj";
    std::string_view gate = "mlp.gate_proj";
    std::string_view up = "mlp.up_proj";
    std::string_view down = "mlp.down_proj";
};

/// How the models of one Hugging Face `model_type` are built. The defaults describe Llama.
struct ModelFamily {
    enum class Architecture : std::uint8_t { decoder, encoder, encoder_decoder };
    enum class Norm : std::uint8_t { rms, layer };
    /// The position of a block's norms: before each branch, after each residual sum, or on both sides of each branch.
    enum class NormPlacement : std::uint8_t { pre_norm, post_norm, sandwich };
    enum class PositionEncoding : std::uint8_t { rotary, learned, relative };

    std::string_view model_type;
    Architecture architecture = Architecture::decoder;
    Norm norm = Norm::rms;
    NormPlacement norm_placement = NormPlacement::pre_norm;
    PositionEncoding positions = PositionEncoding::rotary;

    bool gated_mlp = true;
    bool qkv_bias = false;
    bool output_bias = false;
    bool mlp_bias = false;
    bool fused_projections = false;  ///< One matrix for queries, keys and values, and one for gate and up.
    bool has_qk_norm = false;        ///< Queries and keys are normalized per head.
    bool has_embedding_norm = false;
    bool scales_embedding = false;
    bool has_pooler = false;
    bool has_attention_sinks = false;  ///< A learned score for each head is added to the softmax.
    bool gates_shared_expert = false;
    bool has_image_input = false;
    bool supports_sdpa = true;      ///< Without it, transformers defaults to eager attention.
    int padding_positions = 0;      ///< Rows of the position table that padding takes from `max_position_embeddings`.
    int position_offset = 0;        ///< Rows that the table has beyond it.
    int full_attention_period = 0;  ///< One layer in this many has full attention, and the others a sliding window.

    ModuleNames modules{};
    ModuleNames decoder_modules{};  ///< Of an encoder-decoder model.

    /// A JSON object of the values that a missing key takes.
    std::string_view defaults;
};

std::span<const ModelFamily> get_model_families();

}  // namespace layersim
