#pragma once

#include <memory>

#include "calibration/measurements/sample.hpp"
#include "sim/passes/options.hpp"
#include "sim/walk/decode_quadrature.hpp"
#include "sim/walk/prediction.hpp"
#include "sim/walk/resource_cache.hpp"

namespace layersim {

/// One walk of one graph.
struct Stage {
    const LoadedNetwork* loaded = nullptr;
    Phase phase = Phase::step;
    double cached_tokens = 0;
    double repeats = 1;  ///< 0 for a stage that only shows the memory at the end of a generation.
    StepContext context;

    [[nodiscard]] const Network& network() const { return *loaded->network; }
};

/// A scenario, resolved into the walks that answer it. It refers to the scenario.
struct Job {
    Setup setup;
    PassOptions options;
    StaticVector<Stage, kMaxQuadratureNodes + 2> stages;
    Workload workload = Workload::cnn;
    double parameters = 0;
    int stream_count = 1;
    bool keeps_python_references = false;  ///< Python variables keep tensors past their last use.
    SharedNetwork first;                   ///< The graph of the step, or of the prompt.
    std::vector<SharedNetwork> decoders;   ///< The graph of each decoding stage.
    decltype(LoadedDevice::calibration_note) calibration_note;

    [[nodiscard]] const Network& network() const { return *first->network; }
};

/// Throws an InputError for a scenario that cannot run.
Job resolve_scenario(const Scenario& scenario, ResourceCache& resources);

}  // namespace layersim
