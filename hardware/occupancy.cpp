#include "hardware/occupancy.hpp"

#include <algorithm>

namespace layersim {
namespace {

// Allocation rules of the CUDA toolkit's occupancy calculator, cuda_occupancy.h.
constexpr int kRegisterAllocationUnit = 256;
constexpr int kRegisterFiles = 4;

int align_up(int value, int alignment) { return (value + alignment - 1) / alignment * alignment; }

}  // namespace

Occupancy compute_occupancy(const Gpu& gpu, const Block& block) {
    const int warp_threads = gpu.features->warp_threads;
    const int warps = std::max(1, (block.threads + warp_threads - 1) / warp_threads);
    Occupancy result{.resident_blocks = static_cast<int>(gpu.max_warps_per_sm) / warps, .warps_per_block = warps};
    const auto apply_limit = [&](int blocks, OccupancyLimit limit) {
        if (blocks >= result.resident_blocks) return;
        result.resident_blocks = blocks;
        result.limit = limit;
    };
    apply_limit(static_cast<int>(gpu.max_blocks_per_sm), OccupancyLimit::blocks);

    const int warp_registers =
        align_up(std::max(1, block.registers_per_thread) * warp_threads, kRegisterAllocationUnit);
    const int warps_per_file = static_cast<int>(gpu.registers_per_sm) / kRegisterFiles / warp_registers;
    apply_limit(warps_per_file * kRegisterFiles / warps, OccupancyLimit::registers);

    if (block.shared_bytes > 0) {
        const int shared_bytes =
            align_up(block.shared_bytes + gpu.features->reserved_shared_bytes, gpu.features->shared_allocation_bytes);
        apply_limit(static_cast<int>(gpu.smem_per_sm_kib * 1024) / shared_bytes, OccupancyLimit::shared_memory);
    }
    return result;
}

double compute_blocks_per_wave(const Gpu& gpu, const Block& block) {
    return gpu.sm_count * std::max(1, compute_occupancy(gpu, block).resident_blocks);
}

}  // namespace layersim
