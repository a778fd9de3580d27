#include "sim/importers/huggingface/quantization_parsers.hpp"
#include "sim/support/error.hpp"
#include "sim/support/format.hpp"

namespace layersim {
namespace {

constexpr std::int64_t kDefaultBits = 8;
/// A scheme with this many bits leaves the tensor in the model's own type.
constexpr std::int64_t kUnquantizedBits = 16;

/// A `QuantizationArgs` object's type, or nullopt where it describes a 16-bit tensor.
std::optional<DataType> read_quantized_type(const ConfigFields& args) {
    check_known_keys(args, {"num_bits type symmetric strategy group_size block_structure scale_dtype zp_dtype dynamic "
                            "actorder observer observer_kwargs"});
    const std::string type = args.find_string({"type"}).value_or("int");
    if (type != "int" && type != "float") {
        args.throw_error({"type"}, format_text("is '{}'; it must be int or float", make_excerpt(type)));
    }
    const std::int64_t bits = args.find_size({"num_bits"}).value_or(kDefaultBits);
    if (bits == kUnquantizedBits) return std::nullopt;
    return get_storage_type(args, {"num_bits"}, bits, type == "float");
}

/// NVFP4 and the MX formats have an 8-bit scale for each group. Other scales are in the model's 16-bit type.
double read_scale_bytes(const ConfigFields& weights, const WeightFormat& format) {
    if (const auto type = weights.find_string({"scale_dtype"})) {
        if (type->ends_with("32")) return 4;
        return type->ends_with("16") ? 2 : 1;
    }
    constexpr std::int64_t kMaxMicroscalingGroupSize = 32;
    const bool is_microscaled = weights.find_string({"type"}) == "float" &&
                                format.group_size != WeightFormat::kPerChannel &&
                                format.group_size <= kMaxMicroscalingGroupSize;
    return is_microscaled ? 1 : 2;
}

std::optional<WeightFormat> read_scheme_format(const ConfigFields& scheme) {
    check_known_keys(scheme, {"targets weights input_activations output_activations format"});
    const auto weights = scheme.find_section("weights");
    const auto type = weights ? read_quantized_type(*weights) : std::nullopt;
    if (!type) return std::nullopt;
    WeightFormat format{.type = *type, .bits = weights->find_size({"num_bits"}).value_or(kDefaultBits)};
    if (const auto activations = scheme.find_section("input_activations"))
        format.activations = read_quantized_type(*activations);

    const std::string strategy =
        weights->find_string({"strategy"}).value_or(weights->is_set("group_size") ? "group" : "tensor");
    if (strategy == "tensor") return format;
    if (strategy == "group" || strategy == "tensor_group") {
        format.group_size = read_group_size(*weights, WeightFormat::kPerChannel);
    } else if (strategy == "block") {
        const auto block_size = read_block_size(*weights, "block_structure");
        if (!block_size) weights->throw_error({"block_structure"}, "is missing; the strategy 'block' needs it");
        format.group_size = *block_size;
    } else if (strategy != "channel") {
        weights->throw_error(
            {"strategy"},
            format_text("is '{}'; it must be tensor, channel, group, tensor_group or block", make_excerpt(strategy)));
    }
    const bool has_zero_point = !weights->find_bool({"symmetric"}).value_or(true);
    format.scale_bytes =
        read_scale_bytes(*weights, format) + (has_zero_point ? static_cast<double>(format.bits) / kBitsPerByte : 0);
    return format;
}

bool is_class_name(std::string_view target) {
    return !target.empty() && target.front() >= 'A' && target.front() <= 'Z' && !target.contains('.');
}

}  // namespace

void parse_compressed_tensors(const ConfigFields& fields, QuantizationConfig& config) {
    check_unset(fields, "transform_config");
    const auto sparsity = fields.find_section("sparsity_config");
    if (sparsity && sparsity->find_string({"format"}) != "dense") check_unset(fields, "sparsity_config");
    const auto groups = fields.find_section("config_groups");
    if (!groups) return;
    for (const std::string_view name : groups->get_keys()) {
        const auto scheme = groups->find_section(name);
        if (!scheme) continue;
        const std::optional<WeightFormat> format = read_scheme_format(*scheme);
        const std::vector<std::string> targets = scheme->get_strings("targets");
        if (targets.empty()) config.default_format = format;
        for (const std::string& target : targets) {
            if (target == "Linear") {
                config.default_format = format;
            } else if (format && is_class_name(target)) {
                scheme->throw_error({"targets"}, format_text("has the class '{}'; only linear layers can be quantized, "
                                                             "so give Linear, module names or 're:' patterns",
                                                             make_excerpt(target)));
            } else {
                add_rule(*scheme, "targets", target, format, config);
            }
        }
    }
    // The head is a Linear too. The rules before this one, such as those of `ignore`, override it.
    if (config.default_format) add_rule(fields, "config_groups", "lm_head", config.default_format, config);
}

std::optional<DataType> read_cache_type(const ConfigFields& fields) {
    const std::string_view key = fields.is_set("kv_cache_scheme") ? "kv_cache_scheme" : "kv_cache_quant_algo";
    if (!fields.is_set(key)) return std::nullopt;
    if (!fields.is_string(key)) {
        const std::optional<DataType> type = read_quantized_type(*fields.find_section(key));
        if (type != DataType::int4) return type;
    } else if (const std::string name = to_lower(*fields.find_string({key})); name == "fp8" || name == "int8") {
        return name == "fp8" ? DataType::fp8 : DataType::int8;
    } else if (name == "none") {
        return std::nullopt;
    }
    fields.throw_error({key}, "must give an FP8 or INT8 KV cache; remove it and pass --cache-dtype");
}

}  // namespace layersim
