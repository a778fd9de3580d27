#pragma once

#include <cmath>
#include <optional>
#include <string_view>

#include "hardware/occupancy.hpp"
#include "models/device.hpp"

namespace layersim {

constexpr double kMaxLoadBytes = 16;    ///< Of one thread.
constexpr double kSectorBytes = 32;     ///< The smallest transfer between the L2 and DRAM.
constexpr double kPartialSumBytes = 4;  ///< Of a sum that blocks leave unfinished, which is fp32 in every type.

inline double ceil_div(double value, double divisor) { return std::ceil(value / divisor); }
inline double round_up(double value, double multiple) { return ceil_div(value, multiple) * multiple; }

struct Tile {
    int m = 0;
    int n = 0;
    int k = 0;
    bool operator==(const Tile&) const = default;
};

/// One kernel of a library.
struct Tiling {
    Tile tile;
    Block block;
};

struct Traffic {
    double read_bytes = 0;
    double write_bytes = 0;

    [[nodiscard]] double bytes() const { return read_bytes + write_bytes; }
};

/// One launch as plain data.
struct Kernel {
    std::string_view name;
    double launches = 1;  ///< Identical launches in a row. Every other field is for one of them.
    double blocks = 1;
    Block block;
    Tile tile;  ///< Zero for a kernel that is not a tiled GEMM.
    int k_splits = 1;
    double flops = 0;  ///< Executed, padding included.
    Traffic dram;
    double l2_bytes = 0;
    double serial_steps = 1;  ///< Of one block.
};

/// What a kernel's code achieves on a device.
struct KernelRates {
    double fixed_us = 0;
    double flops_per_us = 1;  ///< Of the whole GPU.
    double dram_bytes_per_us = 1;
    double l2_bytes_per_us = 1;
    double step_us = 0;
    double non_overlap_factor = 1;  ///< 0 where the bounds overlap fully, 1 where they add in quadrature. At most 2.
    double wave_quantization = 1;   ///< The fraction of the busiest SM's excess over the mean that adds to the time.
    double block_steps = 0;         ///< A block's prologue and epilogue, as the steps that would keep its SM as busy.
    double block_us = 0;            ///< Their latency, which each wave adds.
    double sm_bytes_per_us = 0;     ///< What one SM can load from the L2; 0 where that is no limit.
};

enum class Limiter : std::uint8_t { compute, dram, l2, latency, launch };
Names get_names(Limiter limiter);

/// The time of one launch, and the bounds that it comes from.
struct KernelTime {
    double time_us = 0;
    double fixed_us = 0;
    double compute_us = 0;
    double dram_us = 0;
    double l2_us = 0;
    double latency_us = 0;
    double waves = 0;
    double achieved_occupancy = 0;
    Occupancy occupancy;

    [[nodiscard]] Limiter limiter() const;
};

/// Blocks that the busiest SM is taken to run, where an SM gets `mean_blocks` on average.
double compute_effective_blocks(double mean_blocks, double wave_quantization);

KernelTime time_kernel(const Kernel& kernel, const KernelRates& rates, const Gpu& gpu);

/// The fixed cost plus a smooth maximum of the four bounds, for a model that computes some bound itself.
double combine_bounds_us(const KernelTime& bounds, double non_overlap_factor);

/// The coefficients of kernels that share their code, named `NAME.fixed_us` and so on.
class KernelFamily {
public:
    struct Priors {
        double fixed_us = 3;
        double compute_efficiency = 0.8;
        double dram_efficiency = 0.9;
        double step_cycles = 500;
        double non_overlap_factor = 0.7;
        PriorStdDev prior_std_dev;
        std::optional<PriorStdDev>
            efficiency_std_dev;  ///< For the two efficiencies, where they vary less than the rest.
    };

    KernelFamily(std::string_view name, const Priors& priors);
    [[nodiscard]] KernelRates compute_rates(const Device& device, double sustained_flops_per_us) const;

private:
    Coefficient fixed_us_;
    Coefficient compute_efficiency_;
    Coefficient dram_efficiency_;
    Coefficient step_cycles_;
    Coefficient non_overlap_factor_;
};

}  // namespace layersim
