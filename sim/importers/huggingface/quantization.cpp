#include "sim/importers/huggingface/quantization.hpp"

#include <algorithm>
#include <ranges>

#include "sim/importers/huggingface/quantization_parsers.hpp"
#include "sim/support/error.hpp"
#include "sim/support/format.hpp"
#include "sim/support/names.hpp"

namespace layersim {
namespace {

constexpr std::int64_t kDefaultGroupSize = 128;
constexpr std::string_view kQuantizationRemedy = "remove the quantization config and pass --weight-dtype";

constexpr auto kExclusionKeys = std::to_array<std::string_view>(
    {"modules_to_not_convert", "ignored_layers", "ignore", "exclude_modules", "llm_int8_skip_modules"});

/// Any method may have these, and the keys of `kExclusionKeys`.
constexpr std::string_view kCommonKeys =
    "quant_method version producer meta dequantize kv_cache_scheme "
    "kv_cache_quant_algo modules_to_not_convert ignored_layers ignore "
    "exclude_modules llm_int8_skip_modules";

/// Integers with a 16-bit scale and a packed zero point for each group.
WeightFormat read_integer_format(const ConfigFields& fields, std::int64_t default_bits,
                                 std::int64_t default_group_size) {
    const KeyAliases bits_key{"bits", "w_bit"};
    const std::int64_t bits = fields.find_size(bits_key).value_or(default_bits);
    return {.type = get_storage_type(fields, bits_key, bits, false),
            .bits = bits,
            .group_size = read_group_size(fields, default_group_size),
            .scale_bytes = 2 + static_cast<double>(bits) / kBitsPerByte};
}

/// GPTQModel's overrides: "-:REGEX" excludes modules, and "+:REGEX" or "REGEX" gives them other bits or groups.
void read_gptq_overrides(const ConfigFields& overrides, const WeightFormat& base, QuantizationConfig& config) {
    for (const std::string_view key : overrides.get_keys()) {
        const bool is_excluded = key.starts_with("-:");
        std::optional<WeightFormat> format;
        if (const auto fields = overrides.find_section(key); fields && !is_excluded) {
            check_known_keys(*fields, {"bits group_size sym desc_act mse pack_dtype"});
            format = read_integer_format(*fields, base.bits, base.group_size);
        }
        add_rule(overrides, key, format_text("re:{}", key.substr(is_excluded || key.starts_with("+:") ? 2 : 0)), format,
                 config);
    }
}

void parse_gptq(const ConfigFields& fields, QuantizationConfig& config) {
    const WeightFormat format = read_integer_format(fields, 4, kDefaultGroupSize);
    check_unset(fields, "extra_config");
    if (const auto overrides = fields.find_section("dynamic")) read_gptq_overrides(*overrides, format, config);
    if (fields.find_bool({"lm_head"}).value_or(false)) add_rule(fields, "lm_head", "lm_head", format, config);
    constexpr std::string_view kTargetsKey = "modules_in_block_to_quantize";
    const auto targets = fields.get_nested_strings(kTargetsKey);
    for (const std::string& target : targets) add_rule(fields, kTargetsKey, target, format, config);
    if (targets.empty()) config.default_format = format;
}

/// bitsandbytes keeps an fp32 maximum for 64 4-bit weights, or an 8-bit one with an fp32 scale for 256 of those.
void parse_bitsandbytes(const ConfigFields& fields, QuantizationConfig& config) {
    constexpr std::int64_t kBlockSize = 64;
    constexpr double kNestedScaleBytes = 1 + 4.0 / 256;
    if (fields.find_bool({"load_in_4bit", "_load_in_4bit"}).value_or(false)) {
        const bool is_nested = fields.find_bool({"bnb_4bit_use_double_quant"}).value_or(false);
        config.default_format = {DataType::int4, 4, kBlockSize, is_nested ? kNestedScaleBytes : 4, std::nullopt};
    } else if (!fields.find_bool({"load_in_8bit", "_load_in_8bit"}).value_or(false)) {
        fields.throw_error({"load_in_4bit"}, "and load_in_8bit are both unset; set one of them");
    } else if (!fields.find_bool({"llm_int8_has_fp16_weight"}).value_or(false)) {
        config.default_format = {.type = DataType::int8, .scale_bytes = 4};
    }
}

void parse_fp8(const ConfigFields& fields, QuantizationConfig& config) {
    check_unset(fields, "modules_to_convert");
    WeightFormat format = kFp8PerTensor;
    if (const auto block_size = read_block_size(fields, "weight_block_size")) {
        format.group_size = *block_size;
        format.scale_bytes = fields.find_string({"scale_fmt"}) == "ue8m0" ? 1 : 4;
    }
    const std::string expert_type = fields.find_string({"expert_dtype"}).value_or("fp8");
    if (expert_type == "fp4") {
        add_rule(fields, "expert_dtype", "experts", kMxfp4, config);
    } else if (expert_type != "fp8") {
        fields.throw_error({"expert_dtype"}, format_text("is '{}'; it must be fp8 or fp4", make_excerpt(expert_type)));
    }
    config.default_format = format;
}

void parse_mxfp4(const ConfigFields& fields, QuantizationConfig& config) {
    add_rule(fields, "quant_method", "experts", kMxfp4, config);
}

template <const WeightFormat& Format>
void parse_fixed_format(const ConfigFields& /*fields*/, QuantizationConfig& config) {
    config.default_format = Format;
}

constexpr WeightFormat kInt8PerChannel{.type = DataType::int8, .scale_bytes = 2};

struct QuantizationMethod {
    std::string_view name;
    void (*parse)(const ConfigFields& fields, QuantizationConfig& config);
    /// The keys that `parse` reads, and those that only record how the weights were calibrated or packed.
    std::string_view known_keys;
};

constexpr std::string_view kGptqKeys =
    "bits w_bit group_size q_group_size dynamic lm_head modules_in_block_to_quantize extra_config zero_point sym "
    "desc_act act_group_aware static_groups true_sequential damp_percent damp_auto_increment mse format "
    "checkpoint_format pack_dtype pack_impl packing_format is_marlin_format backend method tokenizer dataset "
    "batch_size model_seqlen pad_token_id max_input_length cache_block_outputs block_name_to_quantize "
    "module_name_preceding_first_block model_name_or_path model_file_base_name use_cuda_fp16 use_exllama "
    "disable_exllama exllama_config do_fuse fuse_max_seq_len modules_to_fuse autoround_version data_type iters "
    "nsamples seqlen lr minmax_lr amp low_gpu_mem_usage enable_minmax_tuning enable_norm_bias_tuning "
    "enable_quanted_input gradient_accumulate_steps scale_dtype to_quant_block_names";
constexpr std::string_view kModelOptKeys =
    "quant_algo group_size quantized_layers config_groups has_zero_point pre_quant_scale moe_quant_algo "
    "activation_scheme fmt scale_fmt weight_block_size";

// clang-format off
constexpr auto kMethods = std::to_array<QuantizationMethod>({
    {"gptq", parse_gptq, kGptqKeys},
    {"awq", parse_gptq, kGptqKeys},
    {"auto-round", parse_gptq, kGptqKeys},
    {"bitsandbytes", parse_bitsandbytes,
     "load_in_4bit _load_in_4bit load_in_8bit _load_in_8bit bnb_4bit_use_double_quant llm_int8_has_fp16_weight "
     "bnb_4bit_compute_dtype bnb_4bit_quant_type bnb_4bit_quant_storage llm_int8_threshold "
     "llm_int8_enable_fp32_cpu_offload"},
    {"eetq", parse_fixed_format<kInt8PerChannel>, "weights"},
    {"fp8", parse_fp8, "weight_block_size scale_fmt expert_dtype modules_to_convert activation_scheme fmt"},
    {"fbgemm_fp8", parse_fixed_format<kFp8PerChannel>, "activation_scale_ub"},
    {"mxfp8", parse_fixed_format<kMxfp8>, "activation_scheme weight_block_size scale_fmt fmt"},
    {"mxfp4", parse_mxfp4, ""},
    {"nvfp4", parse_fixed_format<kNvfp4>, ""},
    {"compressed-tensors", parse_compressed_tensors,
     "config_groups sparsity_config transform_config format quantization_status global_compression_ratio "
     "run_compressed use_optimized_inference"},
    {"modelopt", parse_modelopt, kModelOptKeys},
});
// clang-format on

/// ModelOpt's `quant_algo` overrides a `quant_method` that the base model left. Old configs name no method.
std::string read_method_name(const ConfigFields& fields) {
    if (fields.is_set("quant_algo")) return "modelopt";
    if (auto name = fields.find_string({"quant_method"})) return std::move(*name);
    if (fields.is_set("config_groups")) return "compressed-tensors";
    if (fields.is_set("load_in_4bit") || fields.is_set("load_in_8bit")) return "bitsandbytes";
    if (fields.is_set("bits") || fields.is_set("w_bit")) return "gptq";
    if (fields.is_set("kv_cache_quant_algo")) return "modelopt";
    fields.throw_error({"quant_method"}, format_text("is missing; {}", kQuantizationRemedy));
}

}  // namespace

const QuantizationConfig::Rule* QuantizationConfig::find_rule(std::span<const std::string> module_names) const {
    const auto found = std::ranges::find_if(rules, [&](const Rule& rule) {
        return std::ranges::any_of(module_names, [&](const std::string& name) { return rule.pattern.matches(name); });
    });
    return found == rules.end() ? nullptr : &*found;
}

DataType get_storage_type(const ConfigFields& fields, KeyAliases bits_key, std::int64_t bits, bool is_float) {
    if (bits > static_cast<std::int64_t>(kBitsPerByte)) {
        fields.throw_error(bits_key, format_text("is {}; a quantized value has at most 8 bits", bits));
    }
    if (bits <= 4) return DataType::int4;
    return is_float ? DataType::fp8 : DataType::int8;
}

std::int64_t read_group_size(const ConfigFields& fields, std::int64_t default_size) {
    const auto size = fields.find_size({"group_size", "q_group_size"}, -1).value_or(default_size);
    return std::max(size, WeightFormat::kPerChannel);
}

std::optional<std::int64_t> read_block_size(const ConfigFields& fields, std::string_view key) {
    constexpr std::int64_t kMaxSide = 1 << 20;
    const std::vector<std::int64_t> sides = fields.get_integers(key);
    if (sides.empty()) return std::nullopt;
    if (sides.size() != 2 || std::ranges::min(sides) < 1 || std::ranges::max(sides) > kMaxSide) {
        fields.throw_error({key}, format_text("must be two sizes from 1 to {}, such as [128, 128]", kMaxSide));
    }
    return sides[0] * sides[1];
}

void add_rule(const ConfigFields& fields, std::string_view key, std::string pattern,
              const std::optional<WeightFormat>& format, QuantizationConfig& config) {
    const std::string excerpt = make_excerpt(pattern);
    auto parsed = ModulePattern::parse(std::move(pattern));
    if (!parsed)
        fields.throw_error({key}, format_text("has an invalid regular expression '{}': {}", excerpt, parsed.error()));
    config.rules.push_back({std::move(*parsed), format});
}

void check_known_keys(const ConfigFields& fields, std::initializer_list<std::string_view> known_keys) {
    for (const std::string_view key : fields.get_keys()) {
        const auto lists_key = [&](std::string_view list) {
            return std::ranges::any_of(list | std::views::split(' '),
                                       [&](auto known) { return std::string_view(known) == key; });
        };
        if (std::ranges::any_of(known_keys, lists_key)) continue;
        fields.throw_error({key}, "is not a known quantization key; remove it if it changes no weight's size or type");
    }
}

void check_unset(const ConfigFields& fields, std::string_view key) {
    if (fields.is_set(key)) fields.throw_error({key}, format_text("is not supported; {}", kQuantizationRemedy));
}

QuantizationConfig parse_quantization_config(const ConfigFields& fields) {
    static constexpr auto kNames = collect_names(kMethods, &QuantizationMethod::name);
    const std::string name = read_method_name(fields);
    const auto index = find_name(name, kNames);
    if (!index) {
        fields.throw_error({"quant_method"}, format_text("'{}' is not one of {}; {}", make_excerpt(name),
                                                         join_strings(kNames), kQuantizationRemedy));
    }
    const QuantizationMethod& method = kMethods.at(*index);
    check_known_keys(fields, {kCommonKeys, method.known_keys});
    QuantizationConfig config;
    if (fields.find_bool({"dequantize"}).value_or(false)) return config;
    for (const std::string_view key : kExclusionKeys) {
        for (std::string& pattern : fields.get_strings(key))
            add_rule(fields, key, std::move(pattern), std::nullopt, config);
    }
    method.parse(fields, config);
    config.cache_type = read_cache_type(fields);
    return config;
}

QuantizationConfig parse_modelopt_file(const ConfigFields& fields) {
    const auto section = fields.find_section("quantization");
    if (section) check_known_keys(fields, {"quantization producer"});
    return parse_quantization_config(section.value_or(fields));
}

}  // namespace layersim
