#include "sim/walk/serving_memory.hpp"

#include <algorithm>

#include "sim/walk/memory.hpp"

namespace layersim {
namespace {

/// vLLM's start-up logs report 0.2 to 1.3 GiB for its CUDA graphs.
constexpr double kCudaGraphBytes = 0x1p29;

}  // namespace

double compute_kv_cache_budget_bytes(const Device& device, const ServingFootprint& footprint, double utilization) {
    const double graph_bytes = footprint.cuda_graphs ? kCudaGraphBytes : 0;
    const double free_bytes =
        compute_capacity_bytes(device.gpu) - footprint.weight_bytes - footprint.activation_bytes - graph_bytes;
    double budget_bytes = utilization * device.gpu.usable_dram_bytes() - footprint.weight_bytes;
    switch (device.software->memory_budget) {
        case MemoryBudget::free_memory: budget_bytes = utilization * free_bytes; break;
        case MemoryBudget::weights_and_cache: break;
        case MemoryBudget::tensors: budget_bytes -= footprint.activation_bytes; break;
        case MemoryBudget::tensors_and_graphs: budget_bytes -= footprint.activation_bytes + graph_bytes; break;
    }
    return std::min(budget_bytes, free_bytes);
}

}  // namespace layersim
