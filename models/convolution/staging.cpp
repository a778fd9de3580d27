#include "models/convolution/staging.hpp"

#include <algorithm>

#include "models/cache.hpp"
#include "models/convolution/operands.hpp"
#include "models/rates.hpp"

namespace layersim {
namespace {

const Coefficient kOffsetsUs("conv_offsets.fixed_us", "us", 2, 0.5, 20, "Time of the kernel that tabulates offsets");

const Coefficient kZeroFillUs("conv_zero_fill.fixed_us", "us", 2, 0.5, 20, "Fixed time of the zero-fill kernel",
                              {.all = 0.2});

const KernelFamily kIm2col("im2col",
                           {.fixed_us = 3, .compute_efficiency = 0.05, .dram_efficiency = 0.7, .step_cycles = 430});
const Coefficient kIm2colWindowStep("im2col.window_step", "factor", 0.5, 0.05, 2,
                                    "Relative latency of a copy within a window, whose taps share cache lines");

const Coefficient kIm2colPositionCycles("im2col.position_cycles", "cycles", 8, 0.1, 300,
                                        "SM time to locate one output position's window", {.architecture = 1});
const Coefficient kIm2colHostUs("im2col.host_us", "us", 5, 0.1, 50, "Host time to set up im2col, excluding its launch",
                                kByFramework, CoefficientRole::host);
const Coefficient kIm2colMissOverhead("im2col.miss_overhead", "fraction", 0.45, 0.05, 3,
                                      "Relative increase of a copy's latency when it misses the L2");

}  // namespace

void add_offsets(Plan& plan, const ConvProblem& problem, const Device& device) {
    constexpr Block kBlock{.threads = 128};
    constexpr double kBytesPerOffset = 6;
    const double offsets = problem.window.output_pixels() + 1;
    const double time_us = device[kOffsetsUs];
    plan.workspace_bytes += kBytesPerOffset * offsets;
    plan.add(
        {.name = "compute_offsets", .blocks = ceil_div(offsets, kBlock.threads), .block = kBlock},
        KernelTime{.time_us = time_us,
                   .fixed_us = time_us,
                   .waves = 1,
                   .achieved_occupancy = kBlock.threads / device.gpu.warp_threads() / device.gpu.max_warps_per_sm});
}

void add_zero_fill(Plan& plan, double bytes, const Device& device) {
    constexpr double kBytesPerBlock = 1024;
    plan.add({.name = "zero_fill",
              .blocks = ceil_div(bytes, kBytesPerBlock),
              .dram = compute_dram_traffic({.output_bytes = bytes}, CacheState::repeated, device),
              .l2_bytes = bytes},
             {.fixed_us = device[kZeroFillUs],
              .dram_bytes_per_us = get_sustained_dram_bytes_per_us(device),
              .l2_bytes_per_us = get_sustained_l2_bytes_per_us(device),
              .non_overlap_factor = 0},
             device.gpu);
}

void add_im2col(Plan& plan, const ConvProblem& problem, const Device& device) {
    // A thread copies up to this many elements of one output position's window.
    constexpr double kMaxCopiesPerThread = 256;
    constexpr Block kBlock{.threads = 512};
    const double copies = problem.output_positions() * problem.patch_size();
    const double matrix_bytes = copies * get_element_bytes(problem.type);
    const OpCost tensors{.input_bytes = compute_operand_cost(problem, 1).input_bytes, .output_bytes = matrix_bytes};
    const Kernel kernel{.name = "im2col",
                        .blocks = ceil_div(problem.output_positions(), kBlock.threads) *
                                  ceil_div(problem.patch_size(), kMaxCopiesPerThread),
                        .block = kBlock,
                        .dram = compute_dram_traffic(tensors, problem.cache, device),
                        .l2_bytes = tensors.bytes(),
                        .serial_steps = std::min(problem.patch_size(), kMaxCopiesPerThread)};
    KernelRates rates = kIm2col.compute_rates(device, get_sustained_vector_flops_per_us(device));
    if (!problem.is_pointwise()) rates.step_us *= device[kIm2colWindowStep];
    rates.step_us *= 1 + device[kIm2colMissOverhead] * compute_l2_miss_ratio(tensors.bytes(), device);
    KernelTime time = time_kernel(kernel, rates, device.gpu);
    time.compute_us = copies / rates.flops_per_us + problem.output_positions() * device[kIm2colPositionCycles] /
                                                        (device.gpu.sm_count * get_clock_mhz(device));
    time.time_us = combine_bounds_us(time, rates.non_overlap_factor);
    plan.workspace_bytes += matrix_bytes;
    plan.library_host_us += device[kIm2colHostUs];
    plan.add(kernel, time);
}

}  // namespace layersim
