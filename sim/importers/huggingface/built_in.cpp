#include <array>

#include "sim/importers/huggingface/config.hpp"
#include "sim/support/format.hpp"

namespace layersim {
namespace {

/// A published model as the main sizes of its config, and the keys in which it departs from its type's defaults.
struct BuiltInModel {
    std::string_view name;
    std::string_view model_type;
    int layers;
    int hidden;
    int heads;
    int kv_heads;
    int mlp_width;
    int vocab_size;
    int positions;
    std::string_view other_keys;
};

constexpr std::string_view kFp32 = R"("dtype":"float32")";
constexpr std::string_view kFp16 = R"("dtype":"float16")";
constexpr std::string_view kBf16 = R"("dtype":"bfloat16")";
constexpr std::string_view kTiedBf16 = R"("dtype":"bfloat16", "tie_word_embeddings":true)";
constexpr std::string_view kImageNet = R"("architectures":["ViTForImageClassification"], "num_labels":1000)";

// clang-format off
constexpr auto kModels = std::to_array<BuiltInModel>({
    {"bert-base",      "bert",       12,   768,  12,  12,  3072,  30522,    512, kFp32},
    {"bert-large",     "bert",       24,  1024,  16,  16,  4096,  30522,    512, kFp32},
    {"roberta-base",   "roberta",    12,   768,  12,  12,  3072,  50265,    514, R"("type_vocab_size":1)"},
    {"roberta-large",  "roberta",    24,  1024,  16,  16,  4096,  50265,    514, R"("type_vocab_size":1)"},
    {"gpt2",           "gpt2",       12,   768,  12,  12,  3072,  50257,   1024, kFp32},
    {"gpt2-medium",    "gpt2",       24,  1024,  16,  16,  4096,  50257,   1024, kFp32},
    {"gpt2-large",     "gpt2",       36,  1280,  20,  20,  5120,  50257,   1024, kFp32},
    {"gpt2-xl",        "gpt2",       48,  1600,  25,  25,  6400,  50257,   1024, kFp32},
    {"opt-1.3b",       "opt",        24,  2048,  32,  32,  8192,  50272,   2048, kFp16},
    {"opt-6.7b",       "opt",        32,  4096,  32,  32, 16384,  50272,   2048, kFp16},
    {"vit-b-16",       "vit",        12,   768,  12,  12,  3072,      1,      1, kImageNet},
    {"vit-l-16",       "vit",        24,  1024,  16,  16,  4096,      1,      1, kImageNet},
    {"t5-small",       "t5",          6,   512,   8,   8,  2048,  32128,    512, kFp32},
    {"t5-base",        "t5",         12,   768,  12,  12,  3072,  32128,    512, kFp32},
    {"t5-large",       "t5",         24,  1024,  16,  16,  4096,  32128,    512, kFp32},
    {"llama-2-7b",     "llama",      32,  4096,  32,  32, 11008,  32000,   4096, kFp16},
    {"llama-2-13b",    "llama",      40,  5120,  40,  40, 13824,  32000,   4096, kFp16},
    {"llama-2-70b",    "llama",      80,  8192,  64,   8, 28672,  32000,   4096, kFp16},
    {"llama-3.1-8b",   "llama",      32,  4096,  32,   8, 14336, 128256, 131072, kBf16},
    {"llama-3.1-70b",  "llama",      80,  8192,  64,   8, 28672, 128256, 131072, kBf16},
    {"llama-3.1-405b", "llama",     126, 16384, 128,   8, 53248, 128256, 131072, kBf16},
    {"llama-3.2-1b",   "llama",      16,  2048,  32,   8,  8192, 128256, 131072, kTiedBf16},
    {"llama-3.2-3b",   "llama",      28,  3072,  24,   8,  8192, 128256, 131072, kTiedBf16},
    {"mistral-7b",     "mistral",    32,  4096,  32,   8, 14336,  32000,  32768, kBf16},
    {"mixtral-8x7b",   "mixtral",    32,  4096,  32,   8, 14336,  32000,  32768, kBf16},
    {"qwen2-7b",       "qwen2",      28,  3584,  28,   4, 18944, 152064, 131072, kBf16},
    {"qwen2-72b",      "qwen2",      80,  8192,  64,   8, 29568, 152064, 131072, kBf16},
    {"qwen3-0.6b",     "qwen3",      28,  1024,  16,   8,  3072, 151936,  40960, kTiedBf16},
    {"qwen3-8b",       "qwen3",      36,  4096,  32,   8, 12288, 151936,  40960, kBf16},
    {"qwen3-32b",      "qwen3",      64,  5120,  64,   8, 25600, 151936,  40960, kBf16},
    {"qwen3-30b-a3b",  "qwen3_moe",  48,  2048,  32,   4,  6144, 151936,  40960,
        R"("dtype":"bfloat16", "head_dim":128)"},
    {"gemma-7b",       "gemma",      28,  3072,  16,  16, 24576, 256000,   8192, kBf16},
    {"gemma-2-2b",     "gemma2",     26,  2304,   8,   4,  9216, 256000,   8192, kBf16},
    {"gemma-2-9b",     "gemma2",     42,  3584,  16,   8, 14336, 256000,   8192, kBf16},
    {"gemma-3-1b",     "gemma3",     26,  1152,   4,   1,  6912, 262144,  32768,
        R"("dtype":"bfloat16", "sliding_window":512)"},
    {"gemma-3-27b",    "gemma3",     62,  5376,  32,  16, 21504, 262208, 131072,
        R"("dtype":"bfloat16", "sliding_window":1024, "head_dim":128)"},
    {"phi-3-mini",     "phi3",       32,  3072,  32,  32,  8192,  32064, 131072, kBf16},
    {"deepseek-v2-lite", "deepseek_v2", 27, 2048, 16, 16, 10944, 102400, 163840,
        R"("dtype":"bfloat16", "q_lora_rank":null, "moe_intermediate_size":1408, "num_experts_per_tok":6,
           "first_k_dense_replace":1)"},
    {"deepseek-v3",    "deepseek_v3", 61, 7168, 128, 128, 18432, 129280, 163840,
        R"("dtype":"bfloat16", "quantization_config":{"quant_method":"fp8", "weight_block_size":[128, 128]})"},
    {"gpt-oss-20b",    "gpt_oss",    24,  2880,  64,   8,  2880, 201088, 131072,
        R"("dtype":"bfloat16", "num_local_experts":32, "quantization_config":{"quant_method":"mxfp4"})"},
    {"gpt-oss-120b",   "gpt_oss",    36,  2880,  64,   8,  2880, 201088, 131072,
        R"("dtype":"bfloat16", "quantization_config":{"quant_method":"mxfp4"})"},
});
// clang-format on

constexpr auto kModelNames = collect_names(kModels, &BuiltInModel::name);

}  // namespace

Names get_built_in_transformer_names() { return kModelNames; }

std::optional<TransformerConfig> find_built_in_transformer(std::string_view name) {
    const auto index = find_name(name, kModelNames);
    if (!index) return std::nullopt;
    const BuiltInModel& model = kModels.at(*index);
    const std::string json = format_text(
        R"({{"model_type":"{}", "num_hidden_layers":{}, "hidden_size":{}, "num_attention_heads":{},
            "num_key_value_heads":{}, "intermediate_size":{}, "vocab_size":{}, "max_position_embeddings":{}, {}}})",
        model.model_type, model.layers, model.hidden, model.heads, model.kv_heads, model.mlp_width, model.vocab_size,
        model.positions, model.other_keys);
    TransformerConfig config = parse_transformer_config(json, std::string(model.name));
    config.name = model.name;
    return config;
}

}  // namespace layersim
