#pragma once

#include "models/device.hpp"

namespace layersim {

/// What a serving engine allocates before its KV cache.
struct ServingFootprint {
    double weight_bytes = 0;
    double activation_bytes = 0;  ///< Of the largest batch of tokens that it schedules, with the workspace.
    bool cuda_graphs = false;
};

/// The bytes that the engine leaves for its KV cache at this `gpu_memory_utilization`; negative where it cannot start.
double compute_kv_cache_budget_bytes(const Device& device, const ServingFootprint& footprint, double utilization);

}  // namespace layersim
