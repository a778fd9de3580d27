#include <algorithm>

#include "models/memory_bound/memory_bound.hpp"
#include "models/memory_bound/memory_bound_kernel.hpp"

namespace layersim {
namespace {

const MemoryBoundFamily kCudnnPool("pooling.cudnn",
                                   {.thread_instructions = 130, .step_instructions = 26, .load_latency_factor = 0.3});
const MemoryBoundFamily kForwardPool("pooling.forward", {.thread_instructions = 190,
                                                         .step_instructions = 12,
                                                         .load_latency_factor = 0.4,
                                                         .prior_std_dev = kTracedStdDev});
const MemoryBoundFamily kBackwardPool("pooling.backward", {.thread_instructions = 290,
                                                           .step_instructions = 20,
                                                           .prior_std_dev = kTracedStdDev});

const MemoryBoundFamily kVectorPool("pooling.vectorized",
                                    {.thread_instructions = 100, .step_instructions = 10, .load_latency_factor = 0.3});

const Coefficient kStrideSteps("pooling.stride_steps", "steps", 0.2, 0.005, 3,
                               "Extra cost of a tap for each unit of stride above 1, from uncoalesced loads");

const Coefficient kAverageSteps("pooling.average_steps", "steps", 1.5, 0.1, 10, "The division of an average, in taps");

constexpr double kIndexBytes = 8;

double count_outputs(const Pooling& pool) { return pool.batch * pool.channels * pool.window.output_pixels(); }
double count_inputs(const Pooling& pool) { return pool.batch * pool.channels * pool.window.input_pixels(); }

/// PyTorch's max pooling writes the index of each maximum, even in inference.
double get_index_bytes(const Pooling& pool, const Device& device) {
    const bool writes_indices =
        pool.kind == Pooling::Kind::max && !device.software->calls_cudnn_layers && !device.software->generates_kernels;
    return writes_indices ? count_outputs(pool) * kIndexBytes : 0;
}

MemoryBoundKernel make_thread_per_element_kernel(std::string_view name, double elements, const OpCost& cost,
                                                 const Operator& op, const Device& device) {
    MemoryBoundKernel kernel{.name = name, .flops = cost.flops, .l2_bytes = cost.bytes()};
    kernel.dram = compute_dram_traffic(cost, op.cache, device);
    kernel.blocks = ceil_div(elements, kernel.block.threads);
    return kernel;
}

/// PyTorch's adaptive average pooling uses a block for each plane, however small. Only it has windows of one pixel.
double count_adaptive_threads(const Pooling& pool, const Device& device) {
    const bool is_adaptive =
        pool.kind == Pooling::Kind::average && pool.window.filter_taps() == 1 && device.software->has_adaptive_pooling;
    return is_adaptive ? pool.batch * pool.channels * Block{}.threads : 0;
}

double count_forward_threads(const Pooling& pool, const Operator& op, const Device& device) {
    if (device.software->uses_blocked_layouts) {
        return count_outputs(pool) * get_element_bytes(op.type) / kMaxLoadBytes;
    }
    return std::max(count_outputs(pool), count_adaptive_threads(pool, device));
}

void add_forward(Plan& plan, const Pooling& pool, const Operator& op, const Device& device) {
    OpCost cost = compute_op_cost(op);
    cost.output_bytes += get_index_bytes(pool, device);
    MemoryBoundKernel kernel =
        make_thread_per_element_kernel("pooling_forward", count_forward_threads(pool, op, device), cost, op, device);
    const double stride_overhead =
        op.layout == Layout::nchw ? (pool.window.width.stride - 1) * device[kStrideSteps] : 0;
    kernel.dependent_loads = pool.window.filter_taps();
    kernel.thread_steps = pool.window.filter_taps() * (1 + stride_overhead);
    if (pool.kind == Pooling::Kind::average) kernel.thread_steps += device[kAverageSteps];
    const MemoryBoundFamily& native = device.software->uses_blocked_layouts ? kVectorPool : kForwardPool;
    (device.software->calls_cudnn_layers ? kCudnnPool : native).add(plan, kernel, device);
}

/// Each input element gathers from the windows that cover it.
void add_backward(Plan& plan, const Pooling& pool, const Operator& op, const Device& device) {
    OpCost cost = compute_op_cost(op);
    const double index_bytes = get_index_bytes(pool, device);
    cost.input_bytes += index_bytes;
    if (index_bytes > 0) {
        const Elementwise zeros{
            .elements = count_inputs(pool), .flops_per_element = 0, .write_bytes = cost.output_bytes};
        plan_elementwise(zeros, {.descriptor = zeros, .type = op.type, .cache = op.cache}, device, plan);
    } else if (pool.kind == Pooling::Kind::max) {
        cost.input_bytes += cost.bytes();  // recomputes each argmax from the forward input and output
    }
    MemoryBoundKernel kernel = make_thread_per_element_kernel(
        "pooling_backward", std::max(count_inputs(pool), count_adaptive_threads(pool, device)), cost, op, device);
    kernel.thread_steps = std::max(1.0, count_outputs(pool) * pool.window.filter_taps() / count_inputs(pool));
    kernel.dependent_loads = kernel.thread_steps;
    kBackwardPool.add(plan, kernel, device);
}

/// Outside cuDNN, an average over the whole image is a reduction, and its gradient is a broadcast.
void add_global_average_candidates(const Pooling& pool, Operator op, const Device& device, PlanSelector& selector) {
    if (op.pass == Pass::forward) {
        const bool is_nchw = op.layout == Layout::nchw;
        const Reduction mean{.outer = pool.batch * (is_nchw ? pool.channels : 1),
                             .extent = pool.window.input_pixels(),
                             .inner = is_nchw ? 1 : pool.channels};
        op.descriptor = mean;
        return add_candidates(mean, op, device, selector);
    }
    const Elementwise gradient{.access = Elementwise::Access::broadcast,
                               .elements = count_inputs(pool),
                               .read_bytes = count_outputs(pool) * get_element_bytes(op.type),
                               .write_bytes = count_inputs(pool) * get_element_bytes(op.type)};
    op.descriptor = gradient;
    add_candidates(gradient, op, device, selector);
}

}  // namespace

void add_candidates(const Pooling& pool, const Operator& op, const Device& device, PlanSelector& selector) {
    const bool is_global = pool.window.output_pixels() == 1 && pool.window.filter_taps() == pool.window.input_pixels();
    if (is_global && pool.kind == Pooling::Kind::average && !device.software->calls_cudnn_layers) {
        return add_global_average_candidates(pool, op, device, selector);
    }
    add_single_candidate("pooling", selector, [&](Plan& plan) {
        (op.pass == Pass::forward ? add_forward : add_backward)(plan, pool, op, device);
    });
}

}  // namespace layersim
