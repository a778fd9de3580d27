#pragma once

#include "models/plan.hpp"

// The tiled GEMM that matmuls, convolutions and attention share: each block computes one tile of the output by
// stepping along k through two operand panels.

namespace layersim {

/// `batch` matmuls of m x k by k x n.
struct Gemm {
    double batch = 1;
    double m = 1;
    double n = 1;
    double k = 1;
    double a_element_bytes = 4;
    double b_element_bytes = 4;
    Traffic dram;  ///< Of one pass over the tensors: see `compute_dram_traffic`.

    [[nodiscard]] double flops() const { return 2 * batch * m * n * k; }
};

inline double count_tiles(const Gemm& gemm, const Tile& tile) {
    return gemm.batch * ceil_div(gemm.m, tile.m) * ceil_div(gemm.n, tile.n);
}

/// A block's shared memory, clamped to what an SM can give it: libraries shorten their pipelines to fit.
int clamp_shared_bytes(double requested_bytes, const Gpu& gpu);

/// A smooth threshold: it rises from 0 to 1, and is 0.5 where `ratio` is 1.
inline double compute_hill_curve(double ratio) { return ratio * ratio / (1 + ratio * ratio); }

/// Grid, padded FLOPs, the panels that pass through the L2, and steps along k.
Kernel make_tiled_kernel(std::string_view name, const Gemm& gemm, const Tiling& tiling, int k_splits = 1);

/// DRAM reads where the operands outgrow the L2, so that each wave of `wave_blocks` fetches its panels again.
/// `unshared_fraction` is the fraction of panel reads that miss even though a block of the same wave fetched them.
double compute_reread_bytes(const Gemm& gemm, const Kernel& kernel, double wave_blocks, double unshared_fraction,
                            const Gpu& gpu);

/// A lower bound on the time of the kernel below.
double get_split_reduction_lower_bound_us(const Device& device);

/// Adds the kernel that sums the fp32 partial results of a split along k, and their workspace.
void add_split_reduction(Plan& plan, double outputs, int k_splits, const Device& device);

}  // namespace layersim
