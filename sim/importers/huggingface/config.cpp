#include "sim/importers/huggingface/config.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "sim/importers/huggingface/checkpoint_formats.hpp"
#include "sim/support/error.hpp"
#include "sim/support/files.hpp"
#include "sim/support/text.hpp"

namespace layersim {
namespace {

constexpr std::int64_t kMaxModelLayers = 10'000;

const KeyAliases kHidden{"hidden_size", "n_embd", "d_model"};
const KeyAliases kLayers{"num_hidden_layers", "n_layer", "num_layers"};
const KeyAliases kHeads{"num_attention_heads", "n_head", "num_heads"};
const KeyAliases kMlpWidth{"intermediate_size", "ffn_dim", "d_ff", "n_inner"};
const KeyAliases kPositions{"max_position_embeddings", "n_positions"};
const KeyAliases kExperts{"num_local_experts", "num_experts", "n_routed_experts"};
const KeyAliases kTopK{"num_experts_per_tok", "experts_per_token"};
const KeyAliases kActivation{"hidden_activation", "hidden_act", "activation_function", "feed_forward_proj"};
const KeyAliases kType{"dtype", "torch_dtype"};

const ModelFamily& find_family(const ConfigFields& fields) {
    const auto model_type = fields.find_string({"model_type"});
    if (!model_type) fields.throw_error({"model_type"}, "is missing; give the model's whole config.json");
    for (const ModelFamily& family : get_model_families()) {
        if (is_same_name(family.model_type, *model_type)) return family;
    }
    fields.throw_error({"model_type"},
                       format_text("'{}' is not one of {}; trace the model with layersim.from_torch instead",
                                   make_excerpt(*model_type),
                                   join_strings(make_name_views(get_model_families(), &ModelFamily::model_type))));
}

void check_multiple(const ConfigFields& fields, KeyAliases dividend, KeyAliases divisor) {
    if (fields.get_size(dividend) % fields.get_size(divisor) == 0) return;
    fields.throw_error(dividend,
                       format_text("is {}; it must be a multiple of {}, which is {}", fields.get_size(dividend),
                                   fields.get_key_path(divisor), fields.get_size(divisor)));
}

ModelHead read_model_head(const ConfigFields& fields, const ModelFamily& family) {
    struct Suffix {
        std::string_view text;
        ModelHead head;
    };
    static constexpr auto kSuffixes = std::to_array<Suffix>({
        {"ForCausalLM", ModelHead::language_model},
        {"LMHeadModel", ModelHead::language_model},
        {"ForConditionalGeneration", ModelHead::language_model},
        {"ForMaskedLM", ModelHead::masked_language_model},
        {"ForPreTraining", ModelHead::pretraining},
        {"ForSequenceClassification", ModelHead::sequence_classification},
        {"ForImageClassification", ModelHead::sequence_classification},
        {"ForNextSentencePrediction", ModelHead::sequence_classification},
        {"ForTokenClassification", ModelHead::token_classification},
        {"ForQuestionAnswering", ModelHead::token_classification},
        {"EncoderModel", ModelHead::encoder_only},
        {"Model", ModelHead::none},
    });
    const auto names = fields.get_strings("architectures");
    if (names.empty())
        return family.architecture == ModelFamily::Architecture::encoder ? ModelHead::none : ModelHead::language_model;
    for (const Suffix& suffix : kSuffixes) {
        if (names.front().ends_with(suffix.text)) return suffix.head;
    }
    fields.throw_error({"architectures"}, format_text("names '{}', whose head is not known; trace the model with "
                                                      "layersim.from_torch instead",
                                                      make_excerpt(names.front())));
}

std::int64_t read_labels(const ConfigFields& fields) {
    constexpr std::int64_t kDefaultLabels = 2;
    if (const auto labels = fields.find_section("id2label")) return std::max<std::int64_t>(1, labels->member_count());
    return fields.find_size({"num_labels"}).value_or(kDefaultLabels);
}

void read_attention(const ConfigFields& fields, TransformerConfig& config) {
    config.heads = fields.get_explicit_size(kHeads);
    config.kv_heads = fields.find_size({"num_key_value_heads"}).value_or(config.heads);
    if (config.kv_heads != config.heads) check_multiple(fields, kHeads, {"num_key_value_heads"});
    if (const auto rank = fields.find_size({"kv_lora_rank"})) {
        config.latent = {fields.find_size({"q_lora_rank"}, 0).value_or(0), *rank,
                         fields.get_size({"qk_rope_head_dim"})};
        config.head_dim = fields.get_size({"qk_nope_head_dim"}) + config.latent.rotary_dim;
        config.value_dim = fields.get_size({"v_head_dim"});
        return;
    }
    const auto head_dim = fields.find_size({"head_dim", "d_kv"});
    if (!head_dim) check_multiple(fields, kHidden, kHeads);
    config.head_dim = config.value_dim = head_dim.value_or(config.hidden / config.heads);
}

/// These types of RoPE scaling extend the context beyond a max_position_embeddings that may still be the original one.
/// 0 for the others.
std::int64_t read_rope_scaling_limit(const ConfigFields& fields, std::int64_t positions) {
    constexpr double kMaxScalingFactor = 1024;
    // transformers 5 writes rope_parameters, with an object for each layer type where those differ.
    auto rope = fields.find_section(fields.is_set("rope_scaling") ? "rope_scaling" : "rope_parameters");
    if (rope && rope->is_set("full_attention")) rope = rope->find_section("full_attention");
    if (!rope) return 0;
    const auto type = rope->find_string({"rope_type", "type"});
    if (type != "yarn" && type != "linear" && type != "dynamic") return 0;
    const auto original_positions = rope->find_size({"original_max_position_embeddings"}).value_or(positions);
    const double factor = std::clamp(rope->find_number({"factor"}).value_or(1), 1.0, kMaxScalingFactor);
    return static_cast<std::int64_t>(factor * static_cast<double>(original_positions));
}

void read_positions(const ConfigFields& fields, TransformerConfig& config) {
    const ModelFamily& family = config.family;
    if (family.positions == ModelFamily::PositionEncoding::relative) {
        config.position_rows = fields.get_size({"relative_attention_num_buckets"});
        return;
    }
    const std::int64_t positions = fields.get_size(kPositions);
    if (positions <= family.padding_positions) fields.throw_error(kPositions, "leaves no position beside the padding");
    config.position_limit_key = fields.get_key_path(kPositions);
    config.position_limit = positions - family.padding_positions;
    config.position_rows = positions + family.position_offset;
    if (family.model_type.starts_with("gemma3")) return;  // Its max_position_embeddings includes the scaling.
    config.position_limit = std::max(config.position_limit, read_rope_scaling_limit(fields, positions));
}

void read_image(const ConfigFields& fields, TransformerConfig& config) {
    config.image = {fields.get_size({"num_channels"}), fields.get_size({"image_size"}),
                    fields.get_size({"patch_size"})};
    if (config.image.patch > config.image.side) fields.throw_error({"patch_size"}, "is larger than image_size");
}

void read_mlp(const ConfigFields& fields, TransformerConfig& config) {
    constexpr std::int64_t kGpt2Expansion = 4;
    const bool derived = fields.get_key_path(kMlpWidth) == "n_inner" && !fields.find_size(kMlpWidth);
    config.mlp_width = derived ? kGpt2Expansion * config.hidden : fields.get_explicit_size(kMlpWidth);
    config.activation = fields.find_string(kActivation).value_or(fields.find_string({"hidden_act"}).value_or("silu"));
    if (constexpr std::string_view kGated = "gated-"; config.activation.starts_with(kGated)) {
        config.family.gated_mlp = true;
        config.activation.erase(0, kGated.size());
        if (config.activation == "gelu") config.activation = "gelu_new";
    }
}

void read_experts(const ConfigFields& fields, TransformerConfig& config) {
    ExpertSizes& experts = config.experts;
    experts.count = fields.find_size(kExperts, 0).value_or(0);
    if (experts.count == 0) return;
    experts.top_k = fields.get_size(kTopK);
    if (experts.top_k > experts.count) {
        fields.throw_error(kTopK, format_text("is {}, more than the {} of {}", experts.top_k, experts.count,
                                              fields.get_key_path(kExperts)));
    }
    experts.width = fields.find_size({"moe_intermediate_size"}).value_or(config.mlp_width);
    experts.shared_width = fields.find_size({"shared_expert_intermediate_size"}, 0)
                               .value_or(experts.width * fields.find_size({"n_shared_experts"}, 0).value_or(0));
}

std::int64_t check_layer_count(const ConfigFields& fields, KeyAliases keys, std::int64_t count) {
    if (count > kMaxModelLayers)
        fields.throw_error(keys, format_text("is {}; the limit is {}", count, kMaxModelLayers));
    return count;
}

std::vector<bool> find_sliding_layers(const ConfigFields& fields, const TransformerConfig& config,
                                      std::int64_t layers) {
    std::vector<bool> sliding;
    const auto layer_types = fields.get_strings("layer_types");
    if (!layer_types.empty() && std::ssize(layer_types) != layers) {
        fields.throw_error({"layer_types"}, format_text("has {} entries for the {} layers of {}", layer_types.size(),
                                                        layers, fields.get_key_path(kLayers)));
    }
    const auto period = fields.find_size({"sliding_window_pattern", "_sliding_window_pattern"})
                            .value_or(config.family.full_attention_period);
    // max_window_layers is the first sliding layer in the dense Qwens, and the end of those layers in Qwen2-MoE.
    const auto boundary = fields.find_size({"max_window_layers"}, 0).value_or(0);
    const std::string_view model_type = config.family.model_type;
    const std::int64_t first = model_type == "qwen2" || model_type == "qwen3" ? boundary : 0;
    const std::int64_t end = model_type == "qwen2_moe" ? boundary : layers;
    for (std::int64_t layer = 0; layer < layers; ++layer) {
        const bool is_sliding_by_default = layer >= first && layer < end && (period == 0 || (layer + 1) % period != 0);
        sliding.push_back(config.window > 0 &&
                          (layer_types.empty() ? is_sliding_by_default : layer_types[layer] == "sliding_attention"));
    }
    return sliding;
}

void add_block(std::vector<BlockGroup>& groups, const BlockGroup& block) {
    const auto group = std::ranges::find_if(groups, [&](const BlockGroup& other) {
        return other.sliding == block.sliding && other.sparse == block.sparse && other.formats == block.formats;
    });
    if (group == groups.end()) {
        groups.push_back(block);
    } else {
        ++group->count;
    }
}

void read_blocks(const ConfigFields& fields, const QuantizationConfig& quantization, TransformerConfig& config) {
    const std::int64_t layers = check_layer_count(fields, kLayers, fields.get_explicit_size(kLayers));
    if (fields.find_bool({"use_sliding_window"}).value_or(true)) {
        config.window = fields.find_size({"sliding_window"}, 0).value_or(0);
    }
    const auto sliding = find_sliding_layers(fields, config, layers);
    const auto first_sparse = fields.find_size({"first_k_dense_replace"}, 0).value_or(0);
    const auto sparse_step = fields.find_size({"decoder_sparse_step"}).value_or(1);
    auto dense = fields.get_integers("mlp_only_layers");
    std::ranges::sort(dense);
    for (std::int64_t layer = 0; layer < layers; ++layer) {
        const bool sparse = config.experts.count > 0 && layer >= first_sparse && (layer + 1) % sparse_step == 0 &&
                            !std::ranges::binary_search(dense, layer);
        add_block(config.blocks, {layer, 1, sliding[layer], sparse,
                                  resolve_block_formats(quantization, config, config.family.modules, layer, sparse)});
    }
    if (config.family.architecture == ModelFamily::Architecture::encoder_decoder &&
        config.head != ModelHead::encoder_only) {
        const KeyAliases key{"num_decoder_layers"};
        config.decoder_layers = check_layer_count(fields, key, fields.find_size(key).value_or(layers));
    }
    for (std::int64_t layer = 0; layer < config.decoder_layers; ++layer) {
        add_block(config.decoder_blocks, {.first = layer,
                                          .count = 1,
                                          .formats = resolve_block_formats(
                                              quantization, config, config.family.decoder_modules, layer, false)});
    }
}

void read_options(const ConfigFields& fields, TransformerConfig& config) {
    ModelFamily& family = config.family;
    if (const auto bias = fields.find_bool({"enable_bias"}))
        family.qkv_bias = family.output_bias = family.mlp_bias = *bias;
    if (const auto bias = fields.find_bool({"attention_bias"})) family.qkv_bias = family.output_bias = *bias;
    family.qkv_bias = fields.find_bool({"qkv_bias"}).value_or(family.qkv_bias);
    family.mlp_bias = fields.find_bool({"mlp_bias"}).value_or(family.mlp_bias);
    if (!fields.find_bool({"do_layer_norm_before"}).value_or(true))
        family.norm_placement = ModelFamily::NormPlacement::post_norm;

    const auto has_dropout = [&](KeyAliases keys) { return fields.find_number(keys).value_or(0) > 0; };
    config.dropout = {
        .embedding = has_dropout({"embd_pdrop", "hidden_dropout_prob", "dropout_rate"}),
        .attention = has_dropout({"attention_probs_dropout_prob", "attn_pdrop", "attention_dropout", "dropout_rate"}),
        .residual = has_dropout({"hidden_dropout_prob", "resid_pdrop", "dropout", "dropout_rate"})};
    config.has_logit_softcapping = fields.find_number({"final_logit_softcapping"}).has_value();
    config.has_attention_softcapping = fields.find_number({"attn_logit_softcapping"}).has_value();
    config.token_types = fields.find_size({"type_vocab_size"}, 0).value_or(0);
    config.embedding_width = fields.find_size({"word_embed_proj_dim"}).value_or(config.hidden);
}

std::optional<DataType> read_type(const ConfigFields& fields) {
    const auto name = fields.find_string(kType);
    if (!name || *name == "auto") return std::nullopt;
    if (name->ends_with("bfloat16")) return DataType::bf16;
    if (name->ends_with("float16")) return DataType::fp16;
    if (name->ends_with("float32")) return DataType::fp32;
    fields.throw_error(kType, format_text("is '{}'; it must be float32, float16 or bfloat16", make_excerpt(*name)));
}

/// A multimodal config's own value overrides that of its `text_config`.
std::optional<bool> find_top_level_bool(const ConfigFields& root, const ConfigFields& text, std::string_view key) {
    return root.find_bool({key}).or_else([&] { return text.find_bool({key}); });
}

void read_attention_implementation(const ConfigFields& root, TransformerConfig& config) {
    const auto name = root.find_string({"attn_implementation", "_attn_implementation"});
    config.defaults_to_eager_attention = name ? *name == "eager" : !config.family.supports_sdpa;
    config.selects_flash_kernel = name && contains_any(*name, {"flash", "flex"});
}

/// The parameters of a SigLIP encoder, and of its projection into the language model.
std::int64_t count_vision_parameters(const ConfigFields& vision, std::int64_t text_width) {
    constexpr double kMaxParameters = 1e15;
    const ConfigFields fields = vision.add_defaults(R"({"hidden_size":768, "intermediate_size":3072,
        "num_hidden_layers":12, "image_size":224, "patch_size":16, "num_channels":3})");
    const auto size = [&](KeyAliases keys) { return static_cast<double>(fields.get_size(keys)); };
    const double width = size(kHidden);
    const double patch = size({"patch_size"});
    const double side = std::floor(size({"image_size"}) / patch);
    const double norm = 2 * width;
    const double block = 4 * width * (width + 1) + (2 * width + 1) * size(kMlpWidth) + width + 2 * norm;
    const double embedding = (size({"num_channels"}) * patch * patch + 1 + side * side) * width;
    const double total = embedding + size(kLayers) * block + norm + width * static_cast<double>(1 + text_width);
    if (total > kMaxParameters) fields.throw_error(kHidden, "and the sizes beside it give over 10^15 parameters");
    return static_cast<std::int64_t>(total);
}

/// Every model's file is called config.json, so its directory names it, or else its type does.
std::string get_model_name(const std::string& path, const ModelFamily& family) {
    if (path.substr(path.rfind('/') + 1) != kConfigFileName) return get_file_stem(path);
    std::string_view directory = std::string_view(path).substr(0, path.size() - kConfigFileName.size());
    directory = directory.substr(0, directory.find_last_not_of("/.") + 1);
    return std::string(directory.empty() ? family.model_type : directory.substr(directory.rfind('/') + 1));
}

}  // namespace

bool is_transformer_config(std::string_view json) {
    return !json.contains(R"("inputs")") &&
           contains_any(json, {R"("model_type")", R"("architectures")", R"("hidden_size")"});
}

TransformerConfig parse_transformer_config(std::string_view json, const std::string& path) {
    const ConfigFields root(json, path);
    TransformerConfig config;
    config.family = find_family(root);
    config.name = get_model_name(path, config.family);
    config.head = read_model_head(root, config.family);
    config.labels = read_labels(root);
    const ConfigFields fields = root.find_section("text_config").value_or(root).add_defaults(config.family.defaults);

    config.hidden = fields.get_explicit_size(kHidden);
    read_attention(fields, config);
    if (config.family.has_image_input) {
        read_image(fields, config);
    } else {
        config.vocab_size = fields.get_explicit_size({"vocab_size"});
        read_positions(fields, config);
    }
    read_mlp(fields, config);
    read_experts(fields, config);
    const QuantizationConfig quantization = load_quantization_config(root, path);
    read_blocks(fields, quantization, config);
    read_options(fields, config);
    config.type = read_type(root) ? read_type(root) : read_type(fields);
    config.tied_embeddings = find_top_level_bool(root, fields, "tie_word_embeddings").value_or(false);
    config.use_cache = find_top_level_bool(root, fields, "use_cache").value_or(true);
    read_attention_implementation(root, config);
    summarize_quantization(quantization, config);
    if (const auto vision = root.find_section("vision_config")) {
        config.vision_tower_parameters = count_vision_parameters(*vision, config.hidden);
    }
    return config;
}

}  // namespace layersim
