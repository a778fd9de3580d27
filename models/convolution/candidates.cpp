#include "models/convolution/candidates.hpp"

#include <algorithm>

#include "models/cache.hpp"
#include "models/convolution/operands.hpp"
#include "models/rates.hpp"

namespace layersim {
namespace {

const Coefficient kStreamCount("conv_groups.streams", "launches", 3, 1, 32, "Concurrent launches for different groups");
const Coefficient kForkUs("conv_groups.fork_us", "us", 18, 1, 100,
                          "Host time to fork the groups onto streams and to join them", kBySetup,
                          CoefficientRole::host);

/// Adds FLOPs and DRAM traffic that overlap the kernel's own.
void add_overlapped_cost(Plan& plan, TimedKernel& timed, double flops, const Traffic& dram, const Device& device) {
    auto& [kernel, time] = timed;
    const double before_us = combine_bounds_us(time, 1);
    kernel.flops += flops / kernel.launches;
    kernel.dram.read_bytes += dram.read_bytes / kernel.launches;
    kernel.dram.write_bytes += dram.write_bytes / kernel.launches;
    time.compute_us += flops / kernel.launches / get_sustained_vector_flops_per_us(device);
    time.dram_us += dram.bytes() / kernel.launches / get_sustained_dram_bytes_per_us(device);
    const double added_us = std::max(combine_bounds_us(time, 1) - before_us, time.dram_us - time.time_us);
    time.time_us += added_us;
    plan.time_us += kernel.launches * added_us;
}

}  // namespace

double compute_overlapped_us(const TimedKernel& timed, double stream_count, const Gpu& gpu) {
    const auto& [kernel, time] = timed;
    const double sm_utilization = kernel.blocks / round_up(kernel.blocks, gpu.sm_count);
    const KernelTime concurrent{.compute_us = time.compute_us * sm_utilization,
                                .dram_us = time.dram_us,
                                .l2_us = time.l2_us * sm_utilization,
                                .latency_us = time.time_us / stream_count};
    return std::min(time.time_us, combine_bounds_us(concurrent, 1));
}

void ConvCandidates::repeat_for_groups(Plan& plan, bool is_double_buffered) const {
    const double stream_count = is_double_buffered ? 2 : std::min(problem_.groups, device_[kStreamCount]);
    if (is_double_buffered) plan.workspace_bytes *= stream_count;
    plan.time_us = 0;
    for (TimedKernel& timed : plan.kernels) {
        timed.time.time_us = compute_overlapped_us(timed, stream_count, device_.gpu);
        timed.kernel.launches *= problem_.groups;
        plan.time_us += timed.kernel.launches * timed.time.time_us;
    }
    plan.launches *= problem_.groups;
    plan.library_host_us = plan.library_host_us * problem_.groups + device_[kForkUs];

    // One group's tensors may fit in the L2 where the whole layer's do not.
    const Traffic planned = compute_plan_totals(plan).dram;
    const Traffic minimum =
        compute_dram_traffic(compute_operand_cost(problem_, problem_.groups), problem_.cache, device_);
    add_overlapped_cost(plan, plan.kernels[plan.kernels.size() - 1], 0,
                        {std::max(0.0, minimum.read_bytes - planned.read_bytes),
                         std::max(0.0, minimum.write_bytes - planned.write_bytes)},
                        device_);
}

void ConvCandidates::add_epilogue(Plan& plan) const {
    OpCost tensors = compute_operand_cost(problem_, problem_.groups);
    const Traffic plain = compute_dram_traffic(tensors, problem_.cache, device_);
    tensors.input_bytes += op_.epilogue.read_bytes;
    const Traffic fused = compute_dram_traffic(tensors, problem_.cache, device_);
    add_overlapped_cost(plan, plan.kernels[plan.kernels.size() - 1], op_.epilogue.flops,
                        {fused.read_bytes - plain.read_bytes, fused.write_bytes - plain.write_bytes}, device_);
}

}  // namespace layersim
