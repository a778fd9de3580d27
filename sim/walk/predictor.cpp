#include "sim/walk/predictor.hpp"

#include <algorithm>
#include <cmath>

#include "calibration/measurements/intervals.hpp"
#include "sim/support/error.hpp"
#include "sim/support/units.hpp"
#include "sim/walk/memory.hpp"
#include "sim/walk/notes.hpp"
#include "sim/walk/rows.hpp"
#include "sim/walk/serving_memory.hpp"

namespace layersim {
namespace {

/// Hosts differ more than the residuals show: one measured step took 0.43 of the time that the fitted host needs to
/// launch it.
constexpr double kFastHostTimeRatio = 0.45;

double count_input_tokens(const Setup& setup) {
    return static_cast<double>(setup.batch) * static_cast<double>(setup.seq_len.value_or(0));
}

/// An engine reserves the activations of its largest step whatever the prompts are, and takes longer ones in chunks.
/// Its capacity is that reserve, the weights and its budget for the KV cache.
void apply_serving_budget(const Job& job, const StageTotals& prompt, Totals& total) {
    MemoryUse& memory = total.memory;
    if (job.setup.seq_len) {
        // The blocks' activations grow with the tokens. The logits grow with the sequences, so they are not scaled up.
        const double token_ratio = job.options.framework->max_batched_tokens / count_input_tokens(job.setup);
        memory[MemoryKind::activations] = std::max(prompt.max_block_activation_bytes * token_ratio,
                                                   prompt.max_activation_bytes * std::min(1.0, token_ratio));
    }
    const ServingFootprint footprint{
        .weight_bytes = memory[MemoryKind::weights],
        .activation_bytes = memory[MemoryKind::activations] + memory[MemoryKind::workspace],
        .cuda_graphs = job.setup.cuda_graphs};
    const double cache_budget_bytes =
        compute_kv_cache_budget_bytes(*job.setup.device, footprint, *job.setup.gpu_memory_utilization);
    total.capacity_bytes = std::max(0.0, footprint.weight_bytes + footprint.activation_bytes + cache_budget_bytes);
}

/// The KV cache grows with the batch. Outside a serving engine, so do the prompt's activations.
double compute_largest_batch(const Job& job, const StageTotals& prompt, const Totals& total) {
    double batch_bytes = total.memory[MemoryKind::cache];
    double fixed_bytes = total.memory.total() - batch_bytes;
    if (!job.options.framework->is_serving_engine) {
        batch_bytes += prompt.max_activation_bytes;
        fixed_bytes = total.memory[MemoryKind::weights];
    }
    const double sequence_bytes = batch_bytes / static_cast<double>(job.setup.batch);
    return std::floor(std::max(0.0, total.capacity_bytes - fixed_bytes) / sequence_bytes);
}

void add_stage(const StageTotals& stage, double repeats, Totals& total) {
    total.time_us += repeats * stage.time_us;
    total.gpu_time_us += repeats * stage.gpu_time_us;
    total.host_time_us += repeats * stage.host_time_us;
    total.communication_us += repeats * stage.communication_us;
    total.launches += repeats * stage.launches;
    total.flops += repeats * stage.flops;
    total.recomputed_flops += repeats * stage.recomputed_flops;
}

/// A generation holds its whole KV cache as well as the prompt's activations, as engines reserve it.
void add_generation(const Job& job, const StageTotals& prompt, const StageTotals& last, Totals& total) {
    const auto generated = static_cast<double>(*job.setup.generate);
    total.tokens = total.samples * generated;
    total.memory[MemoryKind::cache] = std::max(prompt.peak[MemoryKind::cache], last.peak[MemoryKind::cache]);
    total.generation = {.first_token_us = prompt.time_us,
                        .token_us = generated > 1 ? (total.time_us - prompt.time_us) / (generated - 1) : 0,
                        .tokens_per_s = total.tokens / total.time_us * kUsPerSecond,
                        .cache_bytes = last.peak[MemoryKind::cache]};
    total.generation->largest_batch = compute_largest_batch(job, prompt, total);
}

PredictionInterval get_interval(const Job& job, double time_us) {
    return compute_prediction_interval({job.workload, Timing::wall, job.setup.dtype.type, time_us}, *job.setup.device);
}

/// Walks each stage of the job, and calls `visit(stage, start_us)` while the walk still holds it.
template <class Visit>
Totals walk_job(const Job& job, Walk& walk, const Visit& visit) {
    const Setup& setup = job.setup;
    const auto replicas = static_cast<double>(setup.data_parallel);
    Totals total{.parameters = job.parameters,
                 .samples = static_cast<double>(setup.batch) * replicas,
                 .tokens = count_input_tokens(setup) * replicas,
                 .capacity_bytes = compute_capacity_bytes(setup.device->gpu)};
    StageTotals first;
    StageTotals last;
    for (const Stage& stage : job.stages) {
        last = walk.run(job, stage);
        if (stage.phase != Phase::decode) first = last;
        visit(stage, total.time_us);
        add_stage(last, stage.repeats, total);
    }
    if (total.time_us == 0) {
        throw InputError("network '{}' runs no kernel; give it a layer that computes", make_excerpt(setup.network));
    }
    total.memory = first.peak;
    if (job.options.framework->is_serving_engine) apply_serving_budget(job, first, total);
    if (setup.generate) add_generation(job, first, last, total);
    total.peak_memory_bytes = total.memory.total();

    const PredictionInterval interval = get_interval(job, total.time_us);
    const double on_fast_host_us = std::max(total.gpu_time_us, kFastHostTimeRatio * total.time_us);
    total.time_low_us = std::min(interval.low * total.time_us, on_fast_host_us);
    total.time_high_us = interval.high * total.time_us;
    return total;
}

std::shared_ptr<const Network> with_batch_size(const std::shared_ptr<const Network>& network, std::int64_t batch) {
    if (network->batch() == batch) return network;
    const auto copy = std::make_shared<Network>(*network);
    copy->set_batch(batch);
    return copy;
}

Shape find_first_input_shape(const Network& network) {
    for (LayerId id = 0; id < network.size(); ++id) {
        if (network[id].is<InputOp>()) return network.shape(id);
    }
    return {};
}

}  // namespace

struct Predictor::State {
    ResourceCache resources;
    Walk walk;
};

Predictor::Predictor() : state_(std::make_unique<State>()) {}
Predictor::~Predictor() = default;
Predictor::Predictor(Predictor&& other) noexcept = default;
Predictor& Predictor::operator=(Predictor&& other) noexcept = default;

Totals Predictor::total(const Scenario& scenario) {
    return walk_job(resolve_scenario(scenario, state_->resources), state_->walk,
                    [](const Stage& /*stage*/, double /*start_us*/) {});
}

Prediction Predictor::predict(const Scenario& scenario) {
    const Job job = resolve_scenario(scenario, state_->resources);
    Prediction prediction{.setup = job.setup};
    prediction.network = with_batch_size(job.first->network, job.setup.batch);
    prediction.setup.input = find_first_input_shape(*prediction.network);
    RowBuilder rows;
    prediction.total = walk_job(job, state_->walk, [&](const Stage& stage, double start_us) {
        if (stage.repeats > 0) rows.add(stage, state_->walk, start_us);
    });
    prediction.layers = std::move(rows).finish(*job.setup.device);
    add_notes(scenario, job, prediction);
    if (const std::string& note = job.calibration_note; !note.empty()) {
        prediction.notes.push_back(note);
    }
    if (auto note = describe_interval_widening(get_interval(job, prediction.total.time_us))) {
        prediction.notes.push_back(std::move(*note));
    }
    return prediction;
}

Sample Predictor::sample(const Scenario& scenario) {
    const Job job = resolve_scenario(scenario, state_->resources);
    const std::shared_ptr<const Device>& device = job.setup.device;
    Sample sample{.gpu = {device, &device->gpu},
                  .software = device->software,
                  .host_speed = device->host.speed,
                  .timing = Timing::wall,
                  .workload = job.workload,
                  .type = job.setup.dtype.type};
    walk_job(job, state_->walk, [&](const Stage& stage, double /*start_us*/) {
        if (stage.repeats == 0) return;
        SampleStep& step =
            sample.steps.emplace_back(SampleStep{.repeats = stage.repeats, .kind = state_->walk.context()});
        for (const Instruction& instruction : state_->walk.program().instructions) {
            if (instruction.launches_kernel()) step.calls.push_back(instruction.launch);
        }
    });
    return sample;
}

}  // namespace layersim
