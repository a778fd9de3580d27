#include "sim/importers/huggingface/quantization_parsers.hpp"
#include "sim/support/error.hpp"
#include "sim/support/format.hpp"
#include "sim/support/names.hpp"

namespace layersim {
namespace {

struct ModelOptAlgorithm {
    std::string_view name;
    WeightFormat format;
};

constexpr std::int64_t kPerChannel = WeightFormat::kPerChannel;
constexpr std::int64_t kFp8BlockSize = 128L * 128;
constexpr WeightFormat kSmoothQuant{DataType::int8, 8, kPerChannel, 4, DataType::int8};

/// The values of `quant_algo` that ModelOpt writes: weight type, bits, group size, scale bytes, activation type.
constexpr auto kAlgorithms = std::to_array<ModelOptAlgorithm>({
    {"FP8", kFp8PerTensor},
    {"FP8_PER_CHANNEL_PER_TOKEN", kFp8PerChannel},
    {"FP8_BLOCK_SCALES", {DataType::fp8, 8, kFp8BlockSize, 4, DataType::fp8}},
    {"FP8_PB_WO", {DataType::fp8, 8, kFp8BlockSize, 4, DataType::fp8}},
    {"MXFP8", kMxfp8},
    {"NVFP4", kNvfp4},
    {"NVFP4_AWQ", kNvfp4},
    {"W4A16_NVFP4", {DataType::int4, 4, 16, 1, std::nullopt}},
    {"W4A8_NVFP4_FP8", {DataType::int4, 4, 32, 1, DataType::fp8}},
    {"W4A16_MXFP4", kMxfp4},
    {"W4A8_MXFP4_FP8", {DataType::int4, 4, 32, 1, DataType::fp8}},
    {"W4A8_MXFP4_MXFP8", {DataType::int4, 4, 32, 1, DataType::fp8}},
    {"W4A16", {DataType::int4, 4, kPerChannel, 2, std::nullopt}},
    {"W4A16_AWQ", {DataType::int4, 4, 128, 2, std::nullopt}},
    {"W4A16_GPTQ", {DataType::int4, 4, 128, 2, std::nullopt}},
    {"W4A8_AWQ", {DataType::int4, 4, 128, 2, DataType::fp8}},
    {"W8A16", {DataType::int8, 8, kPerChannel, 2, std::nullopt}},
    {"W8A8_SQ_PER_CHANNEL", kSmoothQuant},
    {"INT8", kSmoothQuant},
});

WeightFormat read_modelopt_format(const ConfigFields& fields, std::string_view algorithm) {
    static constexpr auto kNames = collect_names(kAlgorithms, &ModelOptAlgorithm::name);
    const auto index = find_name(algorithm, kNames);
    if (!index) {
        fields.throw_error({"quant_algo"}, format_text("'{}' is not MIXED_PRECISION or one of {}",
                                                       make_excerpt(algorithm), join_strings(kNames)));
    }
    WeightFormat format = kAlgorithms.at(*index).format;
    if (format.type == DataType::int4) format.group_size = read_group_size(fields, format.group_size);
    if (fields.find_bool({"has_zero_point"}).value_or(false)) format.scale_bytes *= 2;
    return format;
}

void read_quantized_layers(const ConfigFields& fields, QuantizationConfig& config) {
    const auto layers = fields.find_section("quantized_layers");
    if (!layers) fields.throw_error({"quantized_layers"}, "is missing; quant_algo MIXED_PRECISION needs it");
    for (const auto& [name, layer] : layers->get_sections()) {
        check_known_keys(layer, {"quant_algo group_size has_zero_point pre_quant_scale"});
        const WeightFormat format = read_modelopt_format(layer, layer.find_string({"quant_algo"}).value_or(""));
        add_rule(fields, "quantized_layers", std::string(name), format, config);
    }
}

}  // namespace

/// `config_groups` repeats `quant_algo` for the readers of compressed-tensors, so it counts only without it.
void parse_modelopt(const ConfigFields& fields, QuantizationConfig& config) {
    const std::optional<std::string> algorithm = fields.find_string({"quant_algo"});
    if (algorithm == "MIXED_PRECISION") {
        read_quantized_layers(fields, config);
    } else if (algorithm) {
        config.default_format = read_modelopt_format(fields, *algorithm);
    } else if (fields.is_set("config_groups") || fields.is_set("kv_cache_quant_algo")) {
        parse_compressed_tensors(fields, config);
    } else {
        fields.throw_error({"quant_algo"},
                           "is missing; put the checkpoint's hf_quant_config.json beside its config.json");
    }
}

}  // namespace layersim
