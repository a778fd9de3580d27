#include "models/memory_bound/memory_bound_kernel.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "models/rates.hpp"

namespace layersim {
namespace {

constexpr PriorStdDev kMemoryStdDev{.all = 0.4, .architecture = 0.2, .gpu = 0.1, .library = 0};

// Timings of whole calls cannot separate these from host time, so narrow priors keep them near what profilers show.
const Coefficient kFixedUs("memory_bound.fixed_us", "us", 1.1, 0.3, 10, "Time of a launch that does no work",
                           {.all = 0.1, .architecture = 0.1, .gpu = 0.03, .library = 0, .framework = 0.05});
const Coefficient kSlowDispatchFixedUs("memory_bound.slow_dispatch_fixed_us", "us", 3.3, 0.3, 10,
                                       "Time of a launch that does no work, on a GPU with slow dispatch",
                                       {.all = 0.05, .architecture = 0.03, .gpu = 0.03, .library = 0});
const Coefficient kIssueCycles("memory_bound.issue_cycles", "cycles", 3, 0.2, 12,
                               "Time between two instructions of a warp that has its scheduler to itself",
                               kMemoryStdDev);
const Coefficient kL2HitCycles("memory_bound.l2_hit_cycles", "cycles", 280, 100, 1000,
                               "Latency of a load that hits the L2", kMemoryStdDev);
const Coefficient kL2MissUs("memory_bound.l2_miss_us", "us", 0.28, 0.05, 2,
                            "Additional latency of a load that misses the L2", kMemoryStdDev);
const Coefficient kBlockStartCycles("memory_bound.block_start_cycles", "cycles", 2, 0.3, 16,
                                    "Minimum time between the starts of two blocks, anywhere on the GPU",
                                    {.architecture = 0.5, .library = 0});
const Coefficient kWaveQuantization("memory_bound.wave_quantization", "fraction", 0.8, 0.01, 1,
                                    "Fraction of the last wave's empty block slots that adds to the time",
                                    kSameEverywhere);

/// Nsight's achieved occupancy saturates here for kernels with one load a thread, since freed slots are refilled late.
constexpr double kMaxAchievedOccupancy = 0.8;

double get_fixed_us(const Device& device) {
    if (device.gpu.features->has_slow_dispatch) return device[kSlowDispatchFixedUs];
    return device[device.timer.memory_bound_fixed_us != nullptr ? *device.timer.memory_bound_fixed_us : kFixedUs];
}

double compute_smooth_minimum(double first, double second) {
    return first * second / std::sqrt(first * first + second * second);
}

/// Little's law: the blocks in flight are their start rate times the latency of one block.
double compute_achieved_occupancy(const MemoryBoundKernel& kernel, const KernelTime& time,
                                  double starts_per_block_latency, const Gpu& gpu) {
    const double occupancy_per_block = time.occupancy.warps_per_block / gpu.max_warps_per_sm;
    const double slots = std::max(1, time.occupancy.resident_blocks) * kMaxAchievedOccupancy;
    const double blocks_in_flight = compute_smooth_minimum(kernel.blocks, starts_per_block_latency) / gpu.sm_count;
    return occupancy_per_block * std::max(1.0, compute_smooth_minimum(blocks_in_flight, slots));
}

/// Faster arithmetic would not shorten issue slots that are spent on indexing and loads, so reports list them as
/// latency.
void attribute_indexing_to_latency(KernelTime& time, double arithmetic_us) {
    constexpr double kMinArithmeticFraction = 0.15;
    if (arithmetic_us >= kMinArithmeticFraction * time.compute_us) return;
    time.latency_us = std::max(time.latency_us, std::exchange(time.compute_us, arithmetic_us));
}

}  // namespace

MemoryBoundFamily::MemoryBoundFamily(std::string_view name, const Priors& priors)
    : thread_instructions_(std::string(name) + ".thread_instructions", "issue slots", priors.thread_instructions, 1,
                           2e4, "A thread's instructions outside its inner loop", priors.prior_std_dev),
      step_instructions_(std::string(name) + ".step_instructions", "issue slots", priors.step_instructions, 1, 2e4,
                         "One iteration of a thread's inner loop", priors.prior_std_dev),
      block_cycles_(std::string(name) + ".block_cycles", "cycles", priors.block_cycles, 10, 5e4,
                    "Latency of a block beyond its loads: set-up and barriers", priors.prior_std_dev),
      load_latency_factor_(std::string(name) + ".load_latency_factor", "fraction", priors.load_latency_factor, 0.02, 8,
                           "Latency of a dependent load relative to the unloaded memory latency", priors.prior_std_dev),
      dram_efficiency_(std::string(name) + ".dram_efficiency", "fraction", priors.dram_efficiency, 0.1, 1,
                       "Fraction of the sustained DRAM bandwidth that its accesses reach",
                       {.all = 0.3, .architecture = 0.05, .gpu = 0.03, .library = 0.03}),
      non_overlap_factor_(std::string(name) + ".non_overlap_factor", "fraction", priors.non_overlap_factor, 0.01, 2,
                          "Fraction of the smaller bounds that does not overlap the largest", priors.prior_std_dev) {}

void MemoryBoundFamily::add(Plan& plan, const MemoryBoundKernel& kernel, const Device& device) const {
    const Gpu& gpu = device.gpu;
    const double cycle_us = 1 / get_clock_mhz(device);
    KernelTime time{.fixed_us = get_fixed_us(device), .occupancy = compute_occupancy(gpu, kernel.block)};
    const auto quantize = [&](double count) {
        return std::max(1.0, count + device[kWaveQuantization] * (std::ceil(count) - count));
    };
    const double sm_blocks = kernel.blocks / gpu.sm_count;
    const double waves = sm_blocks / std::max(1, time.occupancy.resident_blocks);
    time.waves = std::ceil(waves);

    const double instructions = device[thread_instructions_] + kernel.thread_steps * device[step_instructions_];
    const double block_slots = time.occupancy.warps_per_block * gpu.warp_threads() * instructions;
    const double arithmetic_us = kernel.flops / gpu.vector_flops_per_us();
    time.compute_us =
        std::max(quantize(sm_blocks) * block_slots / gpu.features->issue_lanes_per_sm * cycle_us, arithmetic_us);

    const double dram_bytes = kernel.dram.bytes();
    time.dram_us =
        dram_bytes * kernel.dram_inefficiency / (get_sustained_dram_bytes_per_us(device) * device[dram_efficiency_]);
    time.l2_us = kernel.l2_bytes / get_sustained_l2_bytes_per_us(device);

    const double miss_ratio = std::min(1.0, dram_bytes / std::max(1.0, kernel.l2_bytes));
    const double load_latency_us =
        (device[kL2HitCycles] * cycle_us + miss_ratio * device[kL2MissUs]) * device[load_latency_factor_];
    const double block_latency_us = (device[block_cycles_] + instructions * device[kIssueCycles]) * cycle_us +
                                    kernel.dependent_loads * load_latency_us;
    const double start_interval_us = device[kBlockStartCycles] * cycle_us;
    time.latency_us =
        std::max(quantize(waves) * block_latency_us, block_latency_us + kernel.blocks * start_interval_us);

    time.time_us = combine_bounds_us(time, device[non_overlap_factor_]);
    time.achieved_occupancy = compute_achieved_occupancy(kernel, time, block_latency_us / start_interval_us, gpu);
    attribute_indexing_to_latency(time, arithmetic_us);
    plan.add({.name = kernel.name,
              .launches = kernel.launches,
              .blocks = kernel.blocks,
              .block = kernel.block,
              .flops = kernel.flops,
              .dram = kernel.dram,
              .l2_bytes = kernel.l2_bytes,
              .serial_steps = kernel.dependent_loads},
             time);
}

MemoryBoundKernel make_single_pass_kernel(std::string_view name, const Operator& op, const Device& device) {
    const OpCost cost = compute_op_cost(op);
    return {.name = name,
            .flops = cost.flops,
            .dram = compute_dram_traffic(cost, op.cache, device),
            .l2_bytes = cost.bytes()};
}

void add_reread_traffic(MemoryBoundKernel& kernel, double bytes, double passes, const Device& device) {
    const double wave_blocks = compute_blocks_per_wave(device.gpu, kernel.block);
    const double live_bytes = bytes * std::min(1.0, wave_blocks / kernel.blocks);
    // Data that hit the L2 in the first pass also hits in the second.
    const double miss_ratio =
        std::min(compute_reread_miss_ratio(live_bytes, device), compute_l2_miss_ratio(kernel.l2_bytes, device));
    kernel.dram.read_bytes += passes * bytes * miss_ratio;
    kernel.l2_bytes += passes * bytes;
}

void split_into_launches(MemoryBoundKernel& kernel, double launches) {
    kernel.launches = launches;
    kernel.flops /= launches;
    kernel.dram = {kernel.dram.read_bytes / launches, kernel.dram.write_bytes / launches};
    kernel.l2_bytes /= launches;
}

int clamp_to_power_of_two(double value, int min, int max) {
    const double bounded = std::clamp<double>(std::ceil(value), min, max);
    return static_cast<int>(std::bit_ceil(static_cast<unsigned>(bounded)));
}

}  // namespace layersim
