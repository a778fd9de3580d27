#include "models/memory_bound/batch_norm.hpp"

#include <algorithm>

#include "models/catalog/kernel_catalog.hpp"
#include "models/memory_bound/memory_bound_kernel.hpp"

namespace layersim {
namespace {

const MemoryBoundFamily kInference("batch_norm.inference", {.thread_instructions = 60, .block_cycles = 700});
const MemoryBoundFamily kSingleRead("batch_norm.single_read",
                                    {.thread_instructions = 300, .step_instructions = 40, .block_cycles = 2500});
const MemoryBoundFamily kTwoPass("batch_norm.two_pass",
                                 {.thread_instructions = 300, .block_cycles = 3000, .load_latency_factor = 0.5});
const MemoryBoundFamily kTiledInference("batch_norm.tiled_inference",
                                        {.step_instructions = 20, .dram_efficiency = 0.88});
const MemoryBoundFamily kTiledTraining("batch_norm.tiled_training", {.step_instructions = 10, .dram_efficiency = 0.88});

const Coefficient kPlaneEdgeBytes("batch_norm.plane_edge_bytes", "bytes", 60, 1, 1000,
                                  "DRAM traffic wasted at the ends of each plane that a block visits");
const Coefficient kPlaneLoopLoads("batch_norm.plane_loop_loads", "loads", 12, 0.5, 100,
                                  "Loads that the two-pass kernel cannot overlap at each step across a plane");

const Coefficient kBackwardLoadFactor(
    "batch_norm.backward_load_factor", "factor", 1.3, 0.5, 4,
    "Dependent loads of the two-pass kernel in the backward pass, relative to the forward pass");

constexpr int kChannelThreads = 512;
constexpr double kSharedBytes = 48 * 1024;
/// Scale, shift, mean and variance, in fp32.
constexpr double kChannelParameterBytes = 16;

bool is_inference(const Normalization& norm, const Operator& op) {
    return norm.kind == Normalization::Kind::batch_inference && op.pass == Pass::forward;
}

/// A block for each plane. Each element is centred, scaled twice and shifted, then blended into the output.
void add_inference(Plan& plan, const Normalization& norm, const Operator& op, const Device& device) {
    constexpr double kElementFlops = 6;
    MemoryBoundKernel kernel = make_single_pass_kernel("bn_fw_inf_1C11", op, device);
    kernel.block.threads = clamp_to_power_of_two(norm.inner / 4, 64, kChannelThreads);
    kernel.blocks = norm.outer * norm.extent;
    kernel.flops = kernel.blocks * (kElementFlops * norm.inner + std::min<double>(kernel.block.threads, norm.inner));
    if (op.cache != CacheState::repeated) kernel.dram.read_bytes += norm.extent * kChannelParameterBytes;
    kernel.thread_steps = norm.inner / kernel.block.threads;
    kernel.dependent_loads = std::ceil(kernel.thread_steps);
    kInference.add(plan, kernel, device);
}

/// The bytes of its channel that a block can cache in shared memory and registers.
double get_cache_capacity_bytes(const Device& device) {
    static const KernelCatalog kCatalog("memory_bound/batch_norm", {}, {{"register_values_per_thread"}});
    return kSharedBytes + kCatalog.get_parameters(device, {}).get(0) * kChannelThreads * sizeof(float);
}

/// A block for each channel. It caches the channel where that fits, and otherwise reads it twice.
void add_training(Plan& plan, const Normalization& norm, const Operator& op, const Device& device) {
    const bool is_forward = op.pass == Pass::forward;
    const double operand_count = is_forward ? 1 : 2;
    const double channel_elements = norm.outer * norm.inner;
    const double channel_bytes = operand_count * channel_elements * sizeof(float);
    const double plane_bytes = norm.inner * get_element_bytes(op.type);

    MemoryBoundKernel kernel = make_single_pass_kernel(is_forward ? "bn_fw_tr_1C11" : "bn_bw_1C11", op, device);
    kernel.blocks = norm.extent;
    kernel.dram_inefficiency = 1 + device[kPlaneEdgeBytes] / plane_bytes;
    if (channel_bytes <= get_cache_capacity_bytes(device)) {
        kernel.name = is_forward ? "bn_fw_tr_1C11_singleread" : "bn_bw_1C11_singleread";
        kernel.block = {kChannelThreads, 40, static_cast<int>(std::min(channel_bytes, kSharedBytes))};
        kernel.dependent_loads = ceil_div(channel_elements, kChannelThreads);
        kernel.thread_steps = operand_count * channel_elements / kChannelThreads;
        kSingleRead.add(plan, kernel, device);
        return;
    }
    kernel.block = {.threads = kChannelThreads};
    add_reread_traffic(kernel, operand_count * norm.outer * norm.extent * plane_bytes, 1, device);
    const double plane_steps = ceil_div(norm.inner, kChannelThreads);
    const double pass_steps =
        norm.inner < kChannelThreads ? channel_elements / kChannelThreads : plane_steps * norm.outer;
    kernel.thread_steps = 2 * operand_count * pass_steps;
    kernel.dependent_loads = kernel.thread_steps * (is_forward ? 1 : device[kBackwardLoadFactor]) +
                             2 * plane_steps * device[kPlaneLoopLoads];
    kTwoPass.add(plan, kernel, device);
}

/// In NHWC, or in generated kernels, blocks tile the whole tensor. The statistics take a separate kernel.
void add_tiled(Plan& plan, const Normalization& norm, const Operator& op, const Device& device) {
    constexpr double kThreadElements = 8;
    MemoryBoundKernel kernel = make_single_pass_kernel("batch_norm_tiled", op, device);
    const double elements = norm.outer * norm.extent * norm.inner;
    kernel.blocks = ceil_div(elements, kernel.block.threads * kThreadElements);
    kernel.thread_steps = kThreadElements;
    if (is_inference(norm, op)) return kTiledInference.add(plan, kernel, device);

    kernel.flops /= 2;
    MemoryBoundKernel statistics = kernel;
    statistics.name = "batch_norm_statistics";
    statistics.l2_bytes = compute_op_cost(op).input_bytes;
    statistics.dram = compute_dram_traffic({.input_bytes = statistics.l2_bytes}, op.cache, device);
    kTiledTraining.add(plan, statistics, device);
    kTiledTraining.add(plan, kernel, device);
}

}  // namespace

void plan_batch_norm(const Normalization& norm, const Operator& op, const Device& device, Plan& plan) {
    if (op.layout == Layout::nhwc || norm.inner == 1 || device.software->generates_kernels) {
        add_tiled(plan, norm, op, device);
    } else if (is_inference(norm, op)) {
        add_inference(plan, norm, op, device);
    } else {
        add_training(plan, norm, op, device);
    }
}

}  // namespace layersim
