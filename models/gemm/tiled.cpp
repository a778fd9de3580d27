#include "models/gemm/tiled.hpp"

#include <algorithm>

#include "models/rates.hpp"

namespace layersim {
namespace {

const Coefficient kReductionFixedUs(
    "split_reduction.fixed_us", "us", 2.5, 0.5, 20,
    "Time of the kernel that sums the partial results of a split-k GEMM, apart from its bytes");
const Coefficient kReductionL2Factor(
    "split_reduction.l2_bandwidth_factor", "factor", 2.5, 0.2, 8,
    "Bandwidth at which the partial results are written and read, over the sustained L2 bandwidth");

}  // namespace

int clamp_shared_bytes(double requested_bytes, const Gpu& gpu) {
    constexpr double kReservedBytes = 2048;
    return static_cast<int>(std::clamp(gpu.smem_per_sm_kib * 1024 - kReservedBytes, 0.0, requested_bytes));
}

Kernel make_tiled_kernel(std::string_view name, const Gemm& gemm, const Tiling& tiling, int k_splits) {
    const Tile& tile = tiling.tile;
    const double rows = ceil_div(gemm.m, tile.m);
    const double columns = ceil_div(gemm.n, tile.n);
    const double blocks = gemm.batch * rows * columns * k_splits;
    const double steps = ceil_div(gemm.k, tile.k * k_splits);
    return {.name = name,
            .blocks = blocks,
            .block = tiling.block,
            .tile = tile,
            .k_splits = k_splits,
            .flops = 2 * blocks * tile.m * tile.n * tile.k * steps,
            .dram = gemm.dram,
            // Padding is computed but never loaded.
            .l2_bytes =
                gemm.batch * gemm.k * (gemm.m * columns * gemm.a_element_bytes + gemm.n * rows * gemm.b_element_bytes),
            .serial_steps = steps};
}

double compute_reread_bytes(const Gemm& gemm, const Kernel& kernel, double wave_blocks, double unshared_fraction,
                            const Gpu& gpu) {
    const double a_bytes = gemm.m * gemm.k * gemm.a_element_bytes;
    const double b_bytes = gemm.n * gemm.k * gemm.b_element_bytes;
    const double rows = ceil_div(gemm.m, kernel.tile.m);
    const double columns = ceil_div(gemm.n, kernel.tile.n);
    // A wave covers as square a patch of tiles as the output allows.
    const double patch_rows = std::min(rows, std::max(std::sqrt(wave_blocks), wave_blocks / columns));
    const double patch_columns = std::min(columns, wave_blocks / patch_rows);
    const double compulsory_bytes = gemm.batch * (a_bytes + b_bytes);
    const double lockstep_bytes = gemm.batch * (a_bytes * columns / patch_columns + b_bytes * rows / patch_rows);
    // While the smaller operand stays in the L2, the larger one streams past it once.
    const double evicted_fraction = compute_hill_curve(std::min(a_bytes, b_bytes) / gpu.l2_bytes());
    return evicted_fraction * (lockstep_bytes - compulsory_bytes) +
           unshared_fraction * (kernel.l2_bytes - lockstep_bytes);
}

double get_split_reduction_lower_bound_us(const Device& device) { return device[kReductionFixedUs]; }

void add_split_reduction(Plan& plan, double outputs, int k_splits, const Device& device) {
    constexpr Block kBlock{.threads = 512};
    const double partial_bytes = outputs * k_splits * kPartialSumBytes;
    plan.workspace_bytes += partial_bytes;
    plan.add({.name = "split_k_reduction",
              .blocks = ceil_div(outputs, kBlock.threads),
              .block = kBlock,
              .flops = outputs * k_splits,
              .l2_bytes = 2 * partial_bytes},
             {.fixed_us = device[kReductionFixedUs],
              .flops_per_us = get_sustained_vector_flops_per_us(device),
              .l2_bytes_per_us = get_sustained_l2_bytes_per_us(device) * device[kReductionL2Factor]},
             device.gpu);
}

}  // namespace layersim
