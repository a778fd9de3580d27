#include "sim/importers/huggingface/family.hpp"

#include <array>

namespace layersim {
namespace {

using Architecture = ModelFamily::Architecture;
using Norm = ModelFamily::Norm;
using NormPlacement = ModelFamily::NormPlacement;
using PositionEncoding = ModelFamily::PositionEncoding;

constexpr ModelFamily make_alias(ModelFamily family, std::string_view model_type) {
    family.model_type = model_type;
    return family;
}

// clang-format off
constexpr ModuleNames kBertModules{
    "bert.encoder.layer roberta.encoder.layer encoder.layer", "attention.self.query", "attention.self.key",
    "attention.self.value", "attention.output.dense", "", "intermediate.dense", "output.dense"};
constexpr ModuleNames kVitModules{
    "vit.encoder.layer vit.layers", "attention.attention.query attention.q_proj",
    "attention.attention.key attention.k_proj", "attention.attention.value attention.v_proj",
    "attention.output.dense attention.o_proj", "", "intermediate.dense mlp.fc1", "output.dense mlp.fc2"};
constexpr ModuleNames kGpt2Modules{
    "transformer.h", "attn.c_attn", "attn.c_attn", "attn.c_attn", "attn.c_proj", "", "mlp.c_fc", "mlp.c_proj"};
constexpr ModuleNames kOptModules{
    .block_lists = "model.decoder.layers", .output = "self_attn.out_proj", .up = "fc1", .down = "fc2"};
constexpr ModuleNames kPhi3Modules{
    .query = "self_attn.qkv_proj", .key = "self_attn.qkv_proj", .value = "self_attn.qkv_proj",
    .gate = "mlp.gate_up_proj", .up = "mlp.gate_up_proj"};
constexpr ModuleNames kT5EncoderModules{
    "encoder.block", "layer.0.SelfAttention.q", "layer.0.SelfAttention.k", "layer.0.SelfAttention.v",
    "layer.0.SelfAttention.o", "layer.1.DenseReluDense.wi_0", "layer.1.DenseReluDense.wi layer.1.DenseReluDense.wi_1",
    "layer.1.DenseReluDense.wo"};
constexpr ModuleNames kT5DecoderModules{
    "decoder.block", "layer.0.SelfAttention.q", "layer.0.SelfAttention.k", "layer.0.SelfAttention.v",
    "layer.0.SelfAttention.o", "layer.2.DenseReluDense.wi_0", "layer.2.DenseReluDense.wi layer.2.DenseReluDense.wi_1",
    "layer.2.DenseReluDense.wo"};

constexpr ModelFamily kBert{
    .model_type = "bert", .architecture = Architecture::encoder, .norm = Norm::layer,
        .norm_placement = NormPlacement::post_norm,
    .positions = PositionEncoding::learned, .gated_mlp = false, .qkv_bias = true, .output_bias = true, .mlp_bias = true,
    .has_embedding_norm = true, .has_pooler = true, .modules = kBertModules,
    .defaults = R"({"hidden_size":768, "num_hidden_layers":12, "num_attention_heads":12, "intermediate_size":3072,
        "vocab_size":30522, "max_position_embeddings":512, "type_vocab_size":2, "hidden_act":"gelu",
        "hidden_dropout_prob":0.1, "attention_probs_dropout_prob":0.1, "tie_word_embeddings":true})"};

constexpr ModelFamily kRoberta = [] {
    ModelFamily family = make_alias(kBert, "roberta");
    family.padding_positions = 2;
    return family;
}();

constexpr ModelFamily kGemma3{
    .model_type = "gemma3_text", .norm_placement = NormPlacement::sandwich, .has_qk_norm = true,
        .scales_embedding = true,
    .full_attention_period = 6,
    .modules = {.block_lists = "model.layers language_model.model.layers model.language_model.layers"},
    .defaults = R"({"hidden_size":2304, "num_hidden_layers":26, "num_attention_heads":8, "num_key_value_heads":4,
        "head_dim":256, "intermediate_size":9216, "vocab_size":262208, "max_position_embeddings":131072,
        "sliding_window":4096, "hidden_activation":"gelu_pytorch_tanh", "tie_word_embeddings":true})"};

constexpr std::array kFamilies{
    kBert,
    kRoberta,
    make_alias(kRoberta, "xlm-roberta"),
    ModelFamily{.model_type = "gpt2", .norm = Norm::layer, .positions = PositionEncoding::learned, .gated_mlp = false,
        .qkv_bias = true, .output_bias = true, .mlp_bias = true, .fused_projections = true,
        .modules = kGpt2Modules,
        .defaults = R"({"n_embd":768, "n_layer":12, "n_head":12, "n_inner":null, "vocab_size":50257,
            "n_positions":1024, "activation_function":"gelu_new", "attn_pdrop":0.1, "embd_pdrop":0.1,
            "resid_pdrop":0.1, "tie_word_embeddings":true})"},
    ModelFamily{.model_type = "opt", .norm = Norm::layer, .positions = PositionEncoding::learned, .gated_mlp = false,
        .qkv_bias = true, .output_bias = true, .mlp_bias = true, .position_offset = 2,
        .modules = kOptModules,
        .defaults = R"({"hidden_size":768, "num_hidden_layers":12, "num_attention_heads":12, "ffn_dim":3072,
            "vocab_size":50272, "max_position_embeddings":2048, "activation_function":"relu", "dropout":0.1,
            "embd_pdrop":0, "tie_word_embeddings":true})"},
    ModelFamily{.model_type = "vit", .architecture = Architecture::encoder, .norm = Norm::layer,
        .positions = PositionEncoding::learned,
        .gated_mlp = false, .qkv_bias = true, .output_bias = true, .mlp_bias = true, .has_pooler = true,
        .has_image_input = true,
        .modules = kVitModules,
        .defaults = R"({"hidden_size":768, "num_hidden_layers":12, "num_attention_heads":12, "intermediate_size":3072,
            "image_size":224, "patch_size":16, "num_channels":3, "hidden_act":"gelu"})"},
    ModelFamily{.model_type = "t5", .architecture = Architecture::encoder_decoder,
        .positions = PositionEncoding::relative, .gated_mlp = false,
        .modules = kT5EncoderModules, .decoder_modules = kT5DecoderModules,
        .defaults = R"({"d_model":512, "num_layers":6, "num_heads":8, "d_kv":64, "d_ff":2048, "vocab_size":32128,
            "relative_attention_num_buckets":32, "feed_forward_proj":"relu", "dropout_rate":0.1,
            "tie_word_embeddings":true})"},
    ModelFamily{.model_type = "llama",
        .defaults = R"({"hidden_size":4096, "num_hidden_layers":32, "num_attention_heads":32,
            "intermediate_size":11008, "vocab_size":32000, "max_position_embeddings":2048})"},
    ModelFamily{.model_type = "mistral",
        .defaults = R"({"hidden_size":4096, "num_hidden_layers":32, "num_attention_heads":32, "num_key_value_heads":8,
            "intermediate_size":14336, "vocab_size":32000, "max_position_embeddings":131072, "sliding_window":4096})"},
    ModelFamily{.model_type = "mixtral",
        .defaults = R"({"hidden_size":4096, "num_hidden_layers":32, "num_attention_heads":32, "num_key_value_heads":8,
            "intermediate_size":14336, "vocab_size":32000, "max_position_embeddings":131072, "sliding_window":null,
            "num_local_experts":8, "num_experts_per_tok":2})"},
    ModelFamily{.model_type = "qwen2", .qkv_bias = true,
        .defaults = R"({"hidden_size":4096, "num_hidden_layers":32, "num_attention_heads":32,
            "intermediate_size":22016, "vocab_size":151936, "max_position_embeddings":32768, "sliding_window":4096,
            "use_sliding_window":false, "max_window_layers":28})"},
    ModelFamily{.model_type = "qwen2_moe", .qkv_bias = true, .gates_shared_expert = true, .full_attention_period = 2,
        .defaults = R"({"hidden_size":2048, "num_hidden_layers":24, "num_attention_heads":16, "num_key_value_heads":16,
            "intermediate_size":5632, "vocab_size":151936, "max_position_embeddings":32768, "sliding_window":4096,
            "use_sliding_window":false, "max_window_layers":28, "num_experts":60, "num_experts_per_tok":4,
            "moe_intermediate_size":1408, "shared_expert_intermediate_size":5632})"},
    ModelFamily{.model_type = "qwen3", .has_qk_norm = true,
        .defaults = R"({"hidden_size":4096, "num_hidden_layers":32, "num_attention_heads":32, "head_dim":128,
            "intermediate_size":22016, "vocab_size":151936, "max_position_embeddings":32768, "sliding_window":4096,
            "use_sliding_window":false, "max_window_layers":28})"},
    ModelFamily{.model_type = "qwen3_moe", .has_qk_norm = true,
        .defaults = R"({"hidden_size":2048, "num_hidden_layers":24, "num_attention_heads":32, "num_key_value_heads":4,
            "intermediate_size":6144, "vocab_size":151936, "max_position_embeddings":32768, "sliding_window":4096,
            "use_sliding_window":false, "num_experts":128, "num_experts_per_tok":8, "moe_intermediate_size":768})"},
    ModelFamily{.model_type = "gemma", .scales_embedding = true,
        .defaults = R"({"hidden_size":3072, "num_hidden_layers":28, "num_attention_heads":16, "num_key_value_heads":16,
            "head_dim":256, "intermediate_size":24576, "vocab_size":256000, "max_position_embeddings":8192,
            "hidden_act":"gelu_pytorch_tanh", "tie_word_embeddings":true})"},
    ModelFamily{.model_type = "gemma2", .norm_placement = NormPlacement::sandwich, .scales_embedding = true,
        .supports_sdpa = false, .full_attention_period = 2,
        .defaults = R"({"hidden_size":2304, "num_hidden_layers":26, "num_attention_heads":8, "num_key_value_heads":4,
            "head_dim":256, "intermediate_size":9216, "vocab_size":256000, "max_position_embeddings":8192,
            "sliding_window":4096, "hidden_activation":"gelu_pytorch_tanh",
            "attn_logit_softcapping":50, "final_logit_softcapping":30, "tie_word_embeddings":true})"},
    kGemma3,
    make_alias(kGemma3, "gemma3"),
    ModelFamily{.model_type = "phi3", .fused_projections = true,
        .modules = kPhi3Modules,
        .defaults = R"({"hidden_size":3072, "num_hidden_layers":32, "num_attention_heads":32, "intermediate_size":8192,
            "vocab_size":32064, "max_position_embeddings":4096, "sliding_window":null})"},
    ModelFamily{.model_type = "deepseek_v2",
        .defaults = R"({"hidden_size":4096, "num_hidden_layers":32, "num_attention_heads":32,
            "intermediate_size":11008, "vocab_size":32000, "max_position_embeddings":2048, "n_routed_experts":64,
            "n_shared_experts":2, "moe_intermediate_size":1407, "q_lora_rank":1536, "kv_lora_rank":512,
            "qk_nope_head_dim":128, "qk_rope_head_dim":64, "v_head_dim":128})"},
    ModelFamily{.model_type = "deepseek_v3",
        .defaults = R"({"hidden_size":7168, "num_hidden_layers":61, "num_attention_heads":128,
            "intermediate_size":18432, "vocab_size":129280, "max_position_embeddings":4096, "n_routed_experts":256,
            "n_shared_experts":1, "num_experts_per_tok":8, "moe_intermediate_size":2048, "first_k_dense_replace":3,
            "q_lora_rank":1536, "kv_lora_rank":512, "qk_nope_head_dim":128, "qk_rope_head_dim":64, "v_head_dim":128})"},
    ModelFamily{.model_type = "gpt_oss", .qkv_bias = true, .output_bias = true, .mlp_bias = true,
        .has_attention_sinks = true,
        .supports_sdpa = false, .full_attention_period = 2,
        .defaults = R"({"hidden_size":2880, "num_hidden_layers":36, "num_attention_heads":64, "num_key_value_heads":8,
            "head_dim":64, "intermediate_size":2880, "vocab_size":201088, "max_position_embeddings":131072,
            "sliding_window":128, "num_local_experts":128, "num_experts_per_tok":4})"},
};
// clang-format on

}  // namespace

std::span<const ModelFamily> get_model_families() { return kFamilies; }

}  // namespace layersim
