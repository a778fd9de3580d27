#include "sim/walk/numerics.hpp"

#include "sim/importers/huggingface/config.hpp"
#include "sim/support/error.hpp"

namespace layersim {
namespace {

/// The 16-bit type that the model was saved in, where the GPU has it.
DataType select_half_type(const NetworkInfo& network, const Gpu& gpu) {
    return network.dtype == DataType::bf16 && supports_type(gpu, DataType::bf16) ? DataType::bf16 : DataType::fp16;
}

/// The type of a quantized checkpoint's GEMMs, where they are not in 16 bits. `int4` stands for FP4.
std::optional<DataType> select_quantized_gemm_type(const WeightFormat& format, const Gpu& gpu) {
    if (format.activations == DataType::int4) {
        const bool has_fp4 = get_peak_flops_per_us(gpu, DataType::int4) > get_peak_flops_per_us(gpu, DataType::int8);
        return has_fp4 ? format.activations : std::nullopt;
    }
    return format.activations && supports_type(gpu, *format.activations) ? format.activations : std::nullopt;
}

DataType select_default_type(const NetworkInfo& network, const Device& device, const WeightFormat* format) {
    if (format != nullptr) {
        return select_quantized_gemm_type(*format, device.gpu).value_or(select_half_type(network, device.gpu));
    }
    const DataType saved = network.dtype.value_or(DataType::fp32);
    if (get_element_bytes(saved) == 1 && supports_type(device.gpu, saved)) return saved;
    if (device.software->is_serving_engine || get_element_bytes(saved) <= 2)
        return select_half_type(network, device.gpu);
    return saved == DataType::tf32 && supports_type(device.gpu, saved) ? saved : DataType::fp32;
}

Numerics make_numerics(Precision precision, const NetworkInfo& network, const Gpu& gpu, bool training) {
    const DataType type = precision.type;
    if (precision.mixed) return {.convolutions = type, .matmuls = type, .autocast = type};
    if (type == DataType::tf32) return {.convolutions = type, .matmuls = type};
    if (get_element_bytes(type) > 1) return {type, type, type, type};
    // Only GEMMs run in 8 bits. Between those of a CNN in inference, the activations stay that narrow.
    const DataType half = select_half_type(network, gpu);
    if (type == DataType::int4) return {half, half, half, type, type};  // Only linear layers have FP4 kernels.
    return {network.transformer || training ? half : type, half, type, type,
            training ? std::nullopt : std::optional(type)};
}

}  // namespace

bool uses_checkpoint_quantization(const Scenario& scenario, const TransformerConfig& config) {
    const std::optional<WeightFormat>& format = config.quantization.main_format;
    if (!format || scenario.weight_dtype || scenario.mode == Mode::training) return false;
    if (!scenario.dtype || scenario.dtype->type == format->activations) return true;
    // A 16-bit --dtype dequantizes FP8 and MXFP4, as transformers does. For other formats it is the activations' type.
    const bool dequantizes = format->type == DataType::fp8 || format == kMxfp4;
    return !dequantizes && is_half(scenario.dtype->type) && !scenario.dtype->mixed;
}

Numerics resolve_numerics(const Scenario& scenario, const NetworkInfo& network, Setup& setup) {
    const Device& device = *setup.device;
    const bool training = scenario.mode == Mode::training;
    const TransformerConfig* config = network.config.get();
    const bool checkpoint = config != nullptr && uses_checkpoint_quantization(scenario, *config);
    const WeightFormat* format = checkpoint ? &*config->quantization.main_format : nullptr;
    setup.weight_dtype = checkpoint ? format->type : scenario.weight_dtype;
    if (config != nullptr && (scenario.generate || device.software->is_serving_engine)) {
        // transformers keeps its cache in 16 bits, whatever the checkpoint says.
        const bool uses_checkpoint_cache = !scenario.cache_dtype && device.software->is_serving_engine;
        setup.cache_dtype = uses_checkpoint_cache ? config->quantization.cache_type : scenario.cache_dtype;
    }
    setup.dtype = scenario.dtype.value_or(Precision{select_default_type(network, device, format)});
    if (device.software->is_serving_engine) setup.dtype.mixed = false;  // An engine converts its weights on loading.
    // Narrow weights are multiplied in 16 bits.
    if (!scenario.dtype && setup.weight_dtype && get_element_bytes(setup.dtype.type) > 2) {
        setup.dtype.type = select_half_type(network, device.gpu);
    }
    require_type(device.gpu, setup.dtype.type);
    if (training && (setup.dtype.type == DataType::int8 || setup.weight_dtype)) {
        throw InputError("quantized weights cannot be trained; use --mode inference, or a type such as amp-bf16");
    }
    if (setup.weight_dtype && setup.dtype.mixed) {
        throw InputError("mixed precision keeps fp32 weights; with --weight-dtype, use --dtype {}",
                         get_name(setup.dtype.type));
    }

    Numerics numerics = make_numerics(setup.dtype, network, device.gpu, training);
    numerics.cache = setup.cache_dtype;
    if (setup.weight_dtype) numerics.gemm_weights = setup.weight_dtype;

    const bool offers_tf32 = device.gpu.vendor == Vendor::nvidia && supports_type(device.gpu, DataType::tf32);
    if (!scenario.dtype && setup.dtype.type == DataType::fp32 && offers_tf32) {
        if (device.software->tf32 != Tf32Default::nothing) numerics.convolutions = DataType::tf32;
        if (device.software->tf32 == Tf32Default::everything) numerics.matmuls = DataType::tf32;
        setup.dtype.type = network.transformer ? numerics.matmuls : numerics.convolutions;
    }
    return numerics;
}

}  // namespace layersim
