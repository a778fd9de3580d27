#pragma once

#include "sim/graph/network.hpp"
#include "sim/passes/options.hpp"
#include "sim/walk/prediction.hpp"

namespace layersim {

/// Resolves the types of a scenario, and writes those that a report states into `setup`.
/// Throws an InputError for a type that the GPU lacks, or that cannot be trained.
Numerics resolve_numerics(const Scenario& scenario, const NetworkInfo& network, Setup& setup);

/// Whether a checkpoint's own quantization applies to the scenario.
bool uses_checkpoint_quantization(const Scenario& scenario, const TransformerConfig& config);

}  // namespace layersim
