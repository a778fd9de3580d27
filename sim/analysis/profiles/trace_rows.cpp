#include <map>

#include "sim/analysis/profiles/measurement_builder.hpp"
#include "sim/importers/pytorch/profiled_collectives.hpp"
#include "sim/importers/pytorch/replay.hpp"
#include "sim/support/error.hpp"
#include "sim/walk/predictor.hpp"

namespace layersim {
namespace {

/// An operator of the trace, with what the model runs for it and what the GPU did.
struct ReplayedEvent {
    const LayerPrediction* main_layer = nullptr;
    std::vector<OpLaunch> calls;
    std::vector<const MeasuredKernel*> kernels;
};

/// For each event, the outermost replayed one that is it or encloses it, or -1.
std::vector<int> find_owner_events(const std::vector<TraceEvent>& events,
                                   const std::map<int, ReplayedEvent>& replayed) {
    std::vector<int> owners;
    for (const TraceEvent& event : events) {
        const int index = static_cast<int>(owners.size());
        const int parent_owner = event.parent < 0 ? -1 : owners[event.parent];
        owners.push_back(parent_owner < 0 && replayed.contains(index) ? index : parent_owner);
    }
    return owners;
}

void add_event(MeasurementBuilder& builder, ReplayedEvent& event) {
    const LayerPrediction& layer = *event.main_layer;
    ProfileRow row{.name = layer.name,
                   .type = std::string(layer.type),
                   .backward = layer.pass != LayerPass::forward && layer.pass != LayerPass::optimizer,
                   .input_shape = {layer.input_shape.begin(), layer.input_shape.end()},
                   .gpu_us = 0};
    for (const MeasuredKernel* kernel : event.kernels) accumulate_optional(row.gpu_us, kernel->time_us.value_or(0));
    builder.add(row, std::move(event.calls), event.kernels);
}

Replay replay_profile(const Profile& profile) try {
    return replay_trace(profile.events, "trace", profile.world_size);
} catch (const InputError& error) {
    throw InputError("{}: {}", profile.path, error.what());
}

}  // namespace

void add_trace_rows(MeasurementBuilder& builder, Scenario scenario) {
    const Profile& profile = builder.profile();
    Replay replay = replay_profile(profile);
    scenario = {.net = profile.path,
                .loaded_net = std::make_shared<Network>(std::move(replay.network)),
                .framework = scenario.framework,
                .gpu = scenario.gpu,
                .gpu_overrides = scenario.gpu_overrides};
    const Prediction prediction = predict(scenario);

    std::map<int, ReplayedEvent> replayed;
    for (const LayerPrediction& layer : prediction.layers) {
        if (layer.calls.empty() || layer.calls.front().op.is<Collective>()) continue;
        ReplayedEvent& event = replayed[static_cast<int>(replay.layer_event_indices[layer.layer])];
        if (event.main_layer == nullptr || layer.flops > event.main_layer->flops) event.main_layer = &layer;
        event.calls.insert(event.calls.end(), layer.calls.begin(), layer.calls.end());
    }
    const std::vector<int> owners = find_owner_events(profile.events, replayed);
    std::map<std::string_view, double> unowned_us;
    std::map<std::string_view, double> collective_us;
    for (const MeasuredKernel& kernel : profile.kernels) {
        if (kernel.is_transfer) continue;
        const int owner = kernel.event < 0 ? -1 : owners[kernel.event];
        if (owner >= 0) {
            replayed[owner].kernels.push_back(&kernel);
        } else if (kernel.event >= 0 && is_collective_event(profile.events[kernel.event].call->name)) {
            collective_us[profile.events[kernel.event].call->name] += kernel.time_us.value_or(0);
        } else {
            unowned_us[kernel.row < 0 ? kernel.name : profile.rows[kernel.row].name] += kernel.time_us.value_or(0);
        }
    }
    // An operator that only copied or filled memory has no kernel time to compare.
    for (auto& [index, event] : replayed) {
        if (!event.kernels.empty()) add_event(builder, event);
    }
    double matched_us = 0;
    for (const MatchedRow& row : builder.result.rows) matched_us += row.sample.measured_us;
    builder.add_step_total(Timing::kernel, matched_us);
    for (const auto& [name, time_us] : collective_us) {
        builder.add_unmatched({.name = std::string(name), .gpu_us = time_us},
                              "a collective's time includes waiting for other ranks");
    }
    for (const auto& [name, time_us] : unowned_us) {
        builder.add_unmatched({.name = std::string(name), .gpu_us = time_us},
                              "no replayed operator launches these kernels");
    }
}

}  // namespace layersim
