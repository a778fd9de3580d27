#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "models/convolution/problem.hpp"
#include "models/gemm/tiled.hpp"

namespace layersim {

/// A library skips a wide tile where half or more of its columns would be padding.
inline bool is_over_half_full(const Gemm& gemm, const Tile& tile) { return 2 * gemm.n > tile.n; }

/// The narrowest tile is always a candidate, however much of it is padding.
inline int get_min_tile_width(std::span<const Tiling> kernels) {
    return std::ranges::min(kernels, {}, [](const Tiling& tiling) { return tiling.tile.n; }).tile.n;
}

/// The coefficients of tiled convolution kernels that share their code: a `KernelFamily`, and a block's costs outside
/// its main loop along k.
class TileFamily {
public:
    /// A tile whose FLOP rate and step latency are fitted relative to its family's. Other tiles have factors of 1.
    struct TilePriors {
        Tile tile;
        double rate = 1;
        double step = 1;
        std::string_view variant;  ///< Distinguishes the coefficients' names of two tiles with the same m and n.
    };
    struct Priors {
        KernelFamily::Priors kernel;
        double block_overhead_cycles = 0.3;
        double drain_cycles = 0.3;
        double contention_cycles = 50;
        double store_cost = 1;
        double load_cost = 0.5;
        std::vector<TilePriors> tiles;
    };

    TileFamily(std::string_view name, const Priors& priors);

private:
    friend class TileTimer;

    struct TileCoefficients {
        Tile tile;
        Coefficient rate;
        Coefficient step;
    };

    KernelFamily kernel_;
    Coefficient block_overhead_cycles_;
    Coefficient drain_cycles_;
    Coefficient contention_cycles_;
    Coefficient store_cost_;
    Coefficient load_cost_;
    Coefficient reread_fraction_;
    Coefficient filter_reread_fraction_;
    Coefficient window_cost_;
    Coefficient stride_cost_;
    Coefficient backward_stride_cost_;
    Coefficient atomic_cycles_;
    Coefficient backward_data_cost_;
    Coefficient backward_filter_cost_;
    std::vector<TileCoefficients> tiles_;
};

/// Times a family's kernels for one problem on one device.
class TileTimer {
public:
    /// `type` is the kernels' arithmetic type, and `speed` scales the family's FLOP rate.
    TileTimer(const TileFamily& family, const ConvProblem& problem, DataType type, const Device& device,
              double speed = 1);

    void add(Plan& plan, std::string_view name, const Gemm& gemm, const Tiling& tiling, int k_splits = 1) const;
    [[nodiscard]] double compute_lower_bound_us(const Gemm& gemm, const Tile& tile, int k_splits = 1) const;

private:
    struct TileFactors {
        double rate = 1;
        double step = 1;
    };

    [[nodiscard]] TileFactors get_tile_factors(const Tile& tile) const;
    [[nodiscard]] double count_effective_blocks(double sm_blocks, const KernelTime& time) const;
    [[nodiscard]] double compute_latency_us(double sm_blocks, double steps, const Occupancy& occupancy,
                                            double step_us) const;

    const TileFamily& family_;
    const Device& device_;
    KernelRates rates_;
    double peak_flops_per_us_;
    double power_headroom_;
    double block_overhead_us_;  ///< For each output of the tile, like `drain_us_`.
    double drain_us_;
    double contention_us_;
    double store_cost_;
    double load_cost_;
    double wave_quantization_;
    double column_reread_fraction_ = 0;
    double row_reread_fraction_ = 0;
};

/// Split-K uses the grid's z dimension, which CUDA limits.
inline int clamp_grid_depth(double k_splits) {
    constexpr double kMaxGridDepth = 65535;
    return static_cast<int>(k_splits < kMaxGridDepth ? k_splits : kMaxGridDepth);
}

/// The number of splits along k with which a GEMM of few tiles fills one wave.
int compute_wave_filling_splits(const Gemm& gemm, const Tiling& tiling, const Gpu& gpu);

}  // namespace layersim
