#include "models/kernel.hpp"

#include <algorithm>

#include "models/rates.hpp"

namespace layersim {

Names get_names(Limiter /*limiter*/) {
    static constexpr auto kNames = std::to_array<std::string_view>({"compute", "dram", "l2", "latency", "launch"});
    return kNames;
}

Limiter KernelTime::limiter() const {
    const std::array bounds_us{compute_us, dram_us, l2_us, latency_us, fixed_us};
    const auto largest = static_cast<Limiter>(std::ranges::max_element(bounds_us) - bounds_us.begin());
    // Where the arithmetic or the memory is busy most of the time, hiding the latency would gain little.
    constexpr double kDominantFraction = 2.0 / 3;
    if (largest != Limiter::latency || std::max(compute_us, dram_us) < kDominantFraction * time_us) return largest;
    return compute_us >= dram_us ? Limiter::compute : Limiter::dram;
}

double combine_bounds_us(const KernelTime& bounds, double non_overlap_factor) {
    const double largest_us = std::max({bounds.compute_us, bounds.dram_us, bounds.l2_us, bounds.latency_us});
    const double quadrature_us = std::sqrt(bounds.compute_us * bounds.compute_us + bounds.dram_us * bounds.dram_us +
                                           bounds.l2_us * bounds.l2_us + bounds.latency_us * bounds.latency_us);
    return bounds.fixed_us + largest_us + non_overlap_factor * (quadrature_us - largest_us);
}

double compute_effective_blocks(double mean_blocks, double wave_quantization) {
    return std::max(1.0, mean_blocks + wave_quantization * (std::ceil(mean_blocks) - mean_blocks));
}

KernelTime time_kernel(const Kernel& kernel, const KernelRates& rates, const Gpu& gpu) {
    KernelTime time{.fixed_us = rates.fixed_us, .occupancy = compute_occupancy(gpu, kernel.block)};
    const double resident = std::max(1, time.occupancy.resident_blocks);
    const double mean_blocks = kernel.blocks / gpu.sm_count;
    const double busiest_blocks = std::ceil(mean_blocks);

    time.waves = ceil_div(busiest_blocks, resident);
    time.achieved_occupancy =
        std::clamp(mean_blocks, 1.0, resident) * time.occupancy.warps_per_block / gpu.max_warps_per_sm;
    const double imbalance = compute_effective_blocks(mean_blocks, rates.wave_quantization) / mean_blocks;
    time.compute_us =
        kernel.flops / rates.flops_per_us * imbalance * (1 + rates.block_steps / std::max(1.0, kernel.serial_steps));
    time.dram_us = kernel.dram.bytes() / rates.dram_bytes_per_us;
    time.l2_us = kernel.l2_bytes / rates.l2_bytes_per_us;
    if (rates.sm_bytes_per_us > 0) {
        time.l2_us = std::max(time.l2_us, kernel.l2_bytes * imbalance / (rates.sm_bytes_per_us * gpu.sm_count));
    }
    time.latency_us = time.waves * (kernel.serial_steps * rates.step_us + rates.block_us);
    time.time_us = combine_bounds_us(time, rates.non_overlap_factor);
    return time;
}

KernelFamily::KernelFamily(std::string_view name, const Priors& priors)
    : fixed_us_(std::string(name) + ".fixed_us", "us", priors.fixed_us, 0.2, 100, "Time of a launch that does no work",
                priors.prior_std_dev),
      compute_efficiency_(std::string(name) + ".compute_efficiency", "fraction", priors.compute_efficiency, 0.005, 1,
                          "Fraction of the sustained FLOP rate that its inner loop reaches",
                          priors.efficiency_std_dev.value_or(priors.prior_std_dev)),
      dram_efficiency_(std::string(name) + ".dram_efficiency", "fraction", priors.dram_efficiency, 0.02, 1,
                       "Fraction of the sustained DRAM bandwidth that its accesses reach",
                       priors.efficiency_std_dev.value_or(priors.prior_std_dev)),
      step_cycles_(std::string(name) + ".step_cycles", "cycles", priors.step_cycles, 1, 1e5,
                   "Latency of one serial step of a block", priors.prior_std_dev),
      non_overlap_factor_(std::string(name) + ".non_overlap_factor", "fraction", priors.non_overlap_factor, 0.01, 2,
                          "Fraction of the smaller bounds that does not overlap the largest", priors.prior_std_dev) {}

KernelRates KernelFamily::compute_rates(const Device& device, double sustained_flops_per_us) const {
    return {.fixed_us = device[fixed_us_],
            .flops_per_us = sustained_flops_per_us * device[compute_efficiency_],
            .dram_bytes_per_us = get_sustained_dram_bytes_per_us(device) * device[dram_efficiency_],
            .l2_bytes_per_us = get_sustained_l2_bytes_per_us(device),
            .step_us = device[step_cycles_] / get_clock_mhz(device),
            .non_overlap_factor = device[non_overlap_factor_]};
}

}  // namespace layersim
