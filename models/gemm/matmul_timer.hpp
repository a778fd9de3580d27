#pragma once

#include "models/gemm/gemm_catalog.hpp"
#include "models/gemm/locality.hpp"
#include "models/gemm/power_limit.hpp"

namespace layersim {

/// Times the candidate kernels of one matmul. What they have in common is computed once.
class MatmulTimer {
public:
    MatmulTimer(const Matmul& matmul, const Gemm& gemm, DataType type, CacheState cache,
                const GemmCandidates& candidates, const Device& device);

    [[nodiscard]] TimedKernel time_tiling(Tiling tiling, int k_splits) const;
    /// A quick lower bound on that time, for an output of `tile_count` tiles.
    [[nodiscard]] double compute_lower_bound_us(const Tile& tile, double tile_count, int k_splits) const;

private:
    [[nodiscard]] double get_tile_flops_per_us(const Tile& tile) const;
    [[nodiscard]] double compute_dram_us(const Traffic& traffic) const;

    const Gemm& gemm_;
    const GemmCandidates& candidates_;
    const Gpu& gpu_;
    Locality locality_;
    PowerLimit power_;
    std::string_view name_;
    KernelRates rates_;
    double block_depth_;
    double small_tile_overhead_;
    double heuristic_overhead_us_;
    double write_time_factor_;
    double ramp_us_;
};

}  // namespace layersim
