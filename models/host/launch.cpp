#include "models/host/launch.hpp"

#include <algorithm>

namespace layersim {
namespace {

const Coefficient kGapUs("gpu.kernel_gap_us", "us", 1, 0.1, 5, "Idle time between two queued kernels");

}  // namespace

LaunchTime make_launch_time(const Plan& plan) {
    LaunchTime time{.gpu_us = plan.time_us,
                    .launches = plan.launches,
                    .library_host_us = plan.library_host_us,
                    .saturated_us = plan.time_us};
    const auto get_kernel_us = [](const TimedKernel& timed) { return timed.time.time_us; };
    const auto longest = std::ranges::max_element(plan.kernels, {}, get_kernel_us);
    for (const TimedKernel& earlier : std::ranges::subrange(plan.kernels.begin(), longest)) {
        time.leading_launches += 1;
        time.leading_us += get_kernel_us(earlier);
    }
    return time;
}

double compute_saturated_us(const Plan& plan, const Gpu& gpu) {
    double sum_us = 0;
    for (const auto& [kernel, time] : plan.kernels) {
        const double compute_us = time.compute_us * std::min(1.0, kernel.blocks / gpu.sm_count);
        const double resident_us = (time.time_us - time.fixed_us) * std::min(1.0, time.waves);
        sum_us += kernel.launches * std::max({compute_us, resident_us, time.dram_us, time.l2_us});
    }
    return std::min(sum_us, plan.time_us);
}

double get_kernel_gap_us(const Device& device) { return device[kGapUs]; }

}  // namespace layersim
