#include "sim/analysis/explore/optimizations.hpp"

#include <algorithm>

#include "sim/graph/network.hpp"

namespace layersim {
namespace {

bool has_layer_type(const Prediction& prediction, std::string_view type) {
    return std::ranges::find(prediction.layers, type, &LayerPrediction::type) != prediction.layers.end();
}

void add_numerics_preserving(std::vector<Optimization>& optimizations, const Scenario& scenario,
                             const Prediction& prediction) {
    const Setup& setup = prediction.setup;
    const auto add = [&](bool applies, std::string_view change, std::optional<std::string_view> group,
                         std::string_view description) {
        if (applies) optimizations.push_back({change, description, group, false});
    };
    const bool has_convolutions = has_layer_type(prediction, "conv");
    add(has_convolutions, "conv-algo=fastest", "algorithm", "each layer's fastest algorithm");
    add(has_convolutions && !scenario.workspace_limit_bytes, "conv-algo=fastest,workspace-limit=64MiB", std::nullopt,
        "the fastest with a small workspace");
    add(!setup.fuse, "fuse", "fusion",
        has_convolutions ? "conv, norm and activation fused" : "elementwise kernels fused");
    add(has_convolutions && setup.layout != Layout::nhwc, "layout=nhwc", "layout", "channels last, for tensor cores");
    add(has_convolutions && scenario.pad_channels == 1, "pad-channels=8", "padding",
        "channels padded for tensor cores");
    add(scenario.streams == 1, "streams=4", "streams", "concurrent branches");
    add(!setup.cuda_graphs, "cuda-graphs", "host", "no kernel launch overhead");
    add(setup.attention == AttentionImplementation::eager && has_layer_type(prediction, "attention"), "attention=flash",
        "attention", "attention in one fused kernel");
    // Recomputation costs time, so it is of use only where the step does not fit.
    const bool may_recompute = setup.mode == Mode::training && !prediction.total.fits() &&
                               !prediction.network->info().recorded_step && scenario.activation_checkpointing != "full";
    add(may_recompute, "activation-checkpointing=full", "recomputation", "activations recomputed, to save memory");
}

void add_lower_precision(std::vector<Optimization>& optimizations, const Prediction& prediction) {
    const Setup& setup = prediction.setup;
    const Gpu& gpu = setup.device->gpu;
    const auto add = [&](bool applies, std::string_view change, std::optional<std::string_view> group,
                         std::string_view description) {
        if (applies) optimizations.push_back({change, description, group, true});
    };
    const auto supports = [&](DataType type) { return supports_type(gpu, type); };
    const double bytes = get_element_bytes(setup.dtype.type);
    const bool is_32_bit = bytes > get_element_bytes(DataType::fp16);
    const bool is_inference = std::ranges::all_of(
        prediction.layers, [](const LayerPrediction& row) { return row.pass == LayerPass::forward; });
    const bool has_tokens = setup.seq_len.has_value();
    add(setup.dtype.type == DataType::fp32 && supports(DataType::tf32), "dtype=tf32", "type",
        "tensor cores on fp32 data");
    add(is_inference && (is_32_bit || setup.dtype.mixed) && supports(DataType::fp16), "dtype=fp16", "type",
        gpu.has_tensor_cores() ? "tensor cores; half the bytes" : "half the bytes");
    add(!is_inference && is_32_bit && supports(DataType::fp16),
        supports(DataType::bf16) ? "dtype=amp-bf16" : "dtype=amp-fp16", "type", "mixed precision");
    add(is_inference && bytes > 1 && has_tokens && supports(DataType::fp8), "dtype=fp8", "type", "8-bit GEMMs");
    add(is_inference && bytes > 1 && setup.device->software->keeps_int8_activations && supports(DataType::int8),
        "dtype=int8", "type", "quantized weights and activations");
    const double weight_bytes = setup.weight_dtype ? get_element_bytes(*setup.weight_dtype) : bytes;
    add(setup.generate && weight_bytes > 1, "weight-dtype=int8", "weights", "8-bit weights");
    add(setup.generate && weight_bytes >= 1, "weight-dtype=int4", "weights", "4-bit weights");
    add(setup.generate && get_element_bytes(setup.cache_dtype.value_or(DataType::fp16)) > 1, "cache-dtype=fp8", "cache",
        "an 8-bit KV cache");
}

}  // namespace

std::vector<Optimization> find_optimizations(const Scenario& scenario, const Prediction& prediction) {
    std::vector<Optimization> optimizations;
    if (prediction.setup.device->gpu.vendor == Vendor::cpu) return optimizations;
    add_numerics_preserving(optimizations, scenario, prediction);
    add_lower_precision(optimizations, prediction);
    return optimizations;
}

}  // namespace layersim
