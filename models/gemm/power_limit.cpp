#include "models/gemm/power_limit.hpp"

#include <algorithm>

#include "models/rates.hpp"

namespace layersim {
namespace {

constexpr PriorStdDev kPowerDesignStdDev{.architecture = 0.2, .gpu = 0.2, .library = 0};
const Coefficient kIdleFraction("power.idle_fraction", "fraction", 0.5, 0.02, 1,
                                "Fraction of a busy SM's power that it draws while its matrix units wait",
                                kPowerDesignStdDev);
const Coefficient kNetworkLoad("power.network_load", "fraction", 0.9, 0.5, 1,
                               "Mean power of a network on tensor cores over that of its matmuls", kSameEverywhere);
/// In fp32 matmuls take four fifths of a network's time, and the other layers draw half their power.
constexpr double kFp32NetworkLoad = 0.9;

}  // namespace

// The power controller averages over milliseconds. It sees little of a benchmark's few repeats of a short kernel,
// and sees a network's layers as one steady load.
PowerLimit::PowerLimit(double flops, DataType type, CacheState cache, const Device& device)
    : busy_us_(flops / compute_unthrottled_matrix_flops_per_us(device, type)),
      headroom_(compute_power_headroom(device, type)),
      idle_fraction_(device[kIdleFraction]) {
    if (cache == CacheState::repeated && device.timer.power_burst_us != nullptr) {
        burst_us_ = device[*device.timer.power_burst_us];
    } else {
        headroom_ /= std::sqrt(type == DataType::fp32 ? kFp32NetworkLoad : device[kNetworkLoad]);
    }
}

double PowerLimit::compute_slowdown(double sm_us) const {
    const double load = idle_fraction_ + (1 - idle_fraction_) * busy_us_ / sm_us;
    return 1 + sm_us / (sm_us + burst_us_) * (compute_throttle_factor(headroom_, load) - 1);
}

// Waiting on DRAM saves power too, but a kernel that waits has no use for the clock that it would gain.
void PowerLimit::apply(KernelTime& time, double non_overlap_factor) const {
    const double factor = compute_slowdown(time.fixed_us + std::max(time.compute_us, time.latency_us));
    time.compute_us *= factor;
    time.l2_us *= factor;
    time.latency_us *= factor;
    time.time_us = combine_bounds_us(time, non_overlap_factor);
}

}  // namespace layersim
