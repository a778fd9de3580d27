#include "sim/walk/notes.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "sim/support/format.hpp"
#include "sim/support/quantity_format.hpp"
#include "sim/walk/numerics.hpp"

namespace layersim {
namespace {

constexpr double kPercent = 100;

using Notes = std::vector<std::string>;

std::string_view suggest_memory_remedy(const Totals& total, const Job& job) {
    const MemoryUse& memory = total.memory;
    const Setup& setup = job.setup;
    double fixed_bytes = memory[MemoryKind::weights] + memory[MemoryKind::gradients] + memory[MemoryKind::optimizer];
    if (job.options.framework->is_serving_engine) fixed_bytes += memory[MemoryKind::activations];
    if (fixed_bytes >= total.capacity_bytes)
        return setup.seq_len ? "a narrower type or --tensor-parallel" : "a narrower type";
    return setup.batch > 1 ? "a smaller batch" : "a smaller input";
}

void note_memory(const Totals& total, const Job& job, Notes& notes) {
    if (total.fits()) return;
    const SoftwareStack& framework = *job.options.framework;
    const std::string budget =
        framework.is_serving_engine
            ? format_text(" under {} at --gpu-memory-utilization {}", framework.name, *job.setup.gpu_memory_utilization)
            : "";
    notes.push_back(format_text("This does not fit in memory: it needs {}, and the {} has {} for tensors{}. Try {}.",
                                format_quantity(total.peak_memory_bytes, Unit::bytes), job.setup.device->gpu.name,
                                format_quantity(total.capacity_bytes, Unit::bytes), budget,
                                suggest_memory_remedy(total, job)));
}

void note_types(const Scenario& scenario, const Job& job, Notes& notes) {
    const Numerics& numerics = job.options.numerics;
    const NetworkInfo& network = job.network().info();
    if (numerics.convolutions != numerics.matmuls && !network.transformer) {
        notes.push_back(format_text("By default {} runs convolutions in TF32 and matmuls in fp32; --dtype sets both.",
                                    job.options.framework->name));
    }
    if (!scenario.dtype && network.dtype == DataType::bf16 && numerics.activations == DataType::fp16) {
        notes.emplace_back("The model was saved in bf16, which this GPU lacks, so it runs in fp16.");
    }
    if (scenario.dtype && scenario.dtype->mixed && job.options.framework->is_serving_engine) {
        notes.push_back(format_text("{} has no autocast, so --dtype {} runs as {}.", job.options.framework->name,
                                    format_precision(*scenario.dtype), get_name(scenario.dtype->type)));
    }
    if (!network.config) return;
    if (const auto& format = network.config->quantization.main_format; format && !scenario.weight_dtype) {
        const bool is_used = uses_checkpoint_quantization(scenario, *network.config);
        notes.push_back(
            format_text("The checkpoint has {}-bit weights{}.", format->bits, is_used ? "" : "; this run does not"));
    }
    if (network.config->vision_tower_parameters > 0) {
        notes.emplace_back("The input is text: the vision tower counts in parameters and memory, and does not run.");
    }
}

void note_folded_batch_norms(const Job& job, Notes& notes) {
    if (!job.options.training) return;
    const Network& network = job.network();
    int layer_count = 0;
    for (LayerId id = 0; id < network.size(); ++id) {
        const auto* conv = network[id].as<ConvOp>();
        const auto* linear = network[id].as<LinearOp>();
        if ((conv != nullptr && conv->folded_batch_norm) || (linear != nullptr && linear->folded_batch_norm))
            ++layer_count;
    }
    if (layer_count == 0) return;
    notes.push_back(
        format_text("The rows of {} layers include a batch norm that the export had folded into them.", layer_count));
}

void note_unused_flags(const Scenario& scenario, const Prediction& prediction, Notes& notes) {
    const auto has_layer_type = [&](std::string_view type) {
        return std::ranges::count(prediction.layers, type, &LayerPrediction::type) > 0;
    };
    const auto note = [&](bool is_unused, std::string_view flag, std::string_view reason) {
        if (is_unused) notes.push_back(format_text("--{} has no effect {}.", flag, reason));
    };
    const bool updates = scenario.optimizer.value_or(Optimizer::none) != Optimizer::none;
    const bool recorded = prediction.network->info().recorded_step;
    const bool training = scenario.mode == Mode::training;
    const bool checkpoints = !scenario.activation_checkpointing.empty() && scenario.activation_checkpointing != "none";
    note(scenario.optimizer && recorded, "optimizer", "on a trace, which runs the optimizer that it recorded");
    note(updates && !training && !recorded, "optimizer", "without --mode training");
    note(checkpoints && !training, "activation-checkpointing", "without --mode training");
    note(scenario.gpu_memory_utilization && !prediction.setup.device->software->is_serving_engine,
         "gpu-memory-utilization", "outside a serving engine such as vllm");
    note(scenario.compile == false && !prediction.setup.device->software->runs_python_modules, "compile",
         "outside PyTorch");
    note(scenario.cache_dtype && !prediction.setup.cache_dtype, "cache-dtype", "without --generate");
    note(scenario.attention && !has_layer_type("attention"), "attention", "on a network with no attention layer");
    if (has_layer_type("conv")) return;
    constexpr std::string_view kNoConvolution = "on a network with no convolution";
    note(!scenario.conv_algo.empty(), "conv-algo", kNoConvolution);
    note(scenario.layout == Layout::nhwc, "layout", kNoConvolution);
    note(scenario.pad_channels > 1, "pad-channels", kNoConvolution);
    note(scenario.workspace_limit_bytes.has_value(), "workspace-limit", kNoConvolution);
}

void note_algorithms(const Scenario& scenario, const Prediction& prediction, Notes& notes) {
    std::map<std::string_view, int> layer_counts_by_reason;
    int convolution_count = 0;
    for (const LayerPrediction& row : prediction.layers) {
        convolution_count += row.type == "conv" ? 1 : 0;
        if (row.unsupported_reason) ++layer_counts_by_reason[*row.unsupported_reason];
    }
    for (const auto& [reason, layer_count] : layer_counts_by_reason) {
        notes.push_back(
            format_text("{} of {} convolutions kept their own algorithm: {}.", layer_count, convolution_count, reason));
    }
    for (const AlgorithmRule& rule : scenario.conv_algo) {
        const auto matches = [&](const LayerPrediction& row) { return row.type == "conv" && rule.matches(row.name); };
        if (rule.pattern.empty() || std::ranges::any_of(prediction.layers, matches)) continue;
        notes.push_back(format_text("No convolution matches the pattern '{}'.", make_excerpt(rule.pattern)));
    }
}

void note_estimates(const Network& network, Prediction& prediction) {
    std::map<std::string, EstimatedOperator> by_name;
    std::set<std::string> names_with_flops;
    for (const LayerPrediction& row : prediction.layers) {
        const auto* unknown = row.estimated ? network[row.layer].as<UnknownOp>() : nullptr;
        if (unknown == nullptr) continue;
        if (unknown->flops.fixed > 0 || unknown->flops.per_sample > 0) names_with_flops.insert(unknown->name);
        EstimatedOperator& estimated =
            by_name.try_emplace(unknown->name, EstimatedOperator{unknown->name}).first->second;
        estimated.layers += row.pass == LayerPass::forward || network.info().recorded_step ? row.count : 0;
        estimated.time_fraction += row.count * row.gpu_time_us / prediction.total.gpu_time_us;
    }
    for (const auto& [name, estimated] : by_name) {
        prediction.estimated.push_back(estimated);
        prediction.notes.push_back(format_text(
            "'{}' has no model, so it is estimated by its bytes{}: {:.0f} {}, {:.1f}% of the kernel time.",
            make_excerpt(name), names_with_flops.contains(name) ? " and declared FLOPs" : "", estimated.layers,
            estimated.layers == 1 ? "layer" : "layers", kPercent * estimated.time_fraction));
    }
}

}  // namespace

void add_notes(const Scenario& scenario, const Job& job, Prediction& prediction) {
    Notes& notes = prediction.notes;
    note_memory(prediction.total, job, notes);
    note_types(scenario, job, notes);
    if (scenario.layout && scenario.layout != job.setup.layout) {
        notes.push_back(
            format_text("{} converts this network to nhwc, whatever the input's layout.", job.options.framework->name));
    }
    if (const SoftwareStack& software = *job.options.framework; software.version != software.described_version) {
        notes.push_back(format_text("{} has no data file, so it is modelled as {}@{}.", software.release(),
                                    software.name, software.described_version));
    }
    notes.insert(notes.end(), job.network().info().notes.begin(), job.network().info().notes.end());
    note_folded_batch_norms(job, notes);
    note_unused_flags(scenario, prediction, notes);
    note_algorithms(scenario, prediction, notes);
    note_estimates(job.network(), prediction);
}

}  // namespace layersim
