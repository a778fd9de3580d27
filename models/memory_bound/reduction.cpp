#include <algorithm>

#include "models/memory_bound/memory_bound.hpp"
#include "models/memory_bound/memory_bound_kernel.hpp"

namespace layersim {
namespace {

const MemoryBoundFamily kReduce("reduction", {.thread_instructions = 160,
                                              .step_instructions = 10,
                                              .block_cycles = 2000,
                                              .dram_efficiency = 0.9,
                                              .prior_std_dev = kTracedStdDev});

constexpr double kLoadElements = 4;
/// A reduction of more than the maximum for each thread is split between threads, down to the minimum.
constexpr double kMaxThreadValues = 256;
constexpr double kMinThreadValues = 16;

/// PyTorch's reduce kernel: a block's threads cooperate on its outputs, and several blocks split a long reduction.
void add_reduction(Plan& plan, const Reduction& reduction, const Operator& op, const Device& device) {
    const Gpu& gpu = device.gpu;
    const bool is_row_reduction = reduction.inner == 1;
    const double outputs = reduction.outer * reduction.inner;
    MemoryBoundKernel kernel = make_single_pass_kernel("reduce", op, device);
    kernel.block.threads = is_row_reduction ? 512 : 128;

    // Loads are coalesced: along the reduced axis for rows, and along the outputs for columns.
    const double thread_outputs = is_row_reduction ? 1 : std::min(kLoadElements, reduction.inner);
    double threads_per_output = is_row_reduction ? clamp_to_power_of_two(reduction.extent, 1, 32) : 1;
    const double max_output_threads =
        is_row_reduction ? kernel.block.threads : kernel.block.threads / gpu.warp_threads();
    if (reduction.extent / threads_per_output >= std::min(kMaxThreadValues, kMinThreadValues * max_output_threads) ||
        (is_row_reduction && outputs * threads_per_output < kernel.block.threads)) {
        threads_per_output = max_output_threads;
    }
    kernel.blocks = ceil_div(outputs / thread_outputs * threads_per_output, kernel.block.threads);

    double thread_values = ceil_div(reduction.extent, threads_per_output);
    const double wave_blocks = compute_blocks_per_wave(gpu, kernel.block);
    if (thread_values >= kMaxThreadValues && kernel.blocks <= wave_blocks) {
        const double wave_filling_splits =
            std::min(ceil_div(wave_blocks, kernel.blocks), ceil_div(thread_values, kMinThreadValues));
        const double splits = std::max(wave_filling_splits, ceil_div(thread_values, kMaxThreadValues));
        kernel.blocks *= splits;
        thread_values = ceil_div(thread_values, splits);
    }
    kernel.thread_steps = thread_values * thread_outputs;
    kernel.dependent_loads = ceil_div(thread_values, kLoadElements);
    kReduce.add(plan, kernel, device);
}

}  // namespace

void add_candidates(const Reduction& reduction, const Operator& op, const Device& device, PlanSelector& selector) {
    add_single_candidate("reduction", selector, [&](Plan& plan) { add_reduction(plan, reduction, op, device); });
}

}  // namespace layersim
