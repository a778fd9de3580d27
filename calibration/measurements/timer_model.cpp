#include "calibration/measurements/timer_model.hpp"

#include <algorithm>

#include "models/rates.hpp"
#include "models/schedule/scheduler.hpp"

namespace layersim {
namespace {

const Coefficient kHostSpeed("call.host", "factor", 1, 0.2, 5, "Scales the host's times on one measuring machine",
                             {.all = 0, .architecture = 0, .gpu = 0, .library = 0, .setup = 0.25},
                             CoefficientRole::harness);
const Coefficient kDesktopHost("call.desktop_host", "factor", 0.7, 0.2, 1,
                               "Scales the host's times for a desktop, whose cores are faster than a virtual server's",
                               kSameEverywhere, CoefficientRole::harness);
const Coefficient kRocmHost("call.rocm_host", "factor", 1, 0.2, 5, "Scales the host's times for AMD's runtime",
                            kSameEverywhere, CoefficientRole::harness);
const Coefficient kEventCycles("call.event_cycles", "cycles", 3000, 300, 5e4,
                               "The GPU's own work to start after one event and to record the next",
                               {.architecture = 0.1, .gpu = 0, .library = 0, .framework = 0.7, .setup = 0.2},
                               CoefficientRole::harness);

Coefficient define_host_time(const char* name, double prior_us, std::string_view description) {
    constexpr PriorStdDev kByCaller{
        .architecture = 0, .gpu = 0, .library = 0, .framework = 0.8, .release = 0.3, .setup = 0.15};
    return {name, "us", prior_us, 0.2, 300, description, kByCaller, CoefficientRole::harness};
}

const Coefficient kArithmeticCallUs =
    define_host_time("call.plain_us", 8, "From the first event to the launch of an arithmetic kernel");
const Coefficient kActivationUs =
    define_host_time("call.activation_us", 8, "From the first event to the launch of a ReLU");
const Coefficient kSmoothActivationUs =
    define_host_time("call.smooth_activation_us", 8, "From the first event to the launch of another activation");
const Coefficient kSoftmaxUs =
    define_host_time("call.softmax_us", 10, "From the first event to the launch of a softmax");
const Coefficient kNormUs = define_host_time("call.norm_us", 10, "From the first event to the launch of a norm");
const Coefficient kPoolingUs =
    define_host_time("call.pooling_us", 8, "From the first event to the launch of a pooling");
const Coefficient kConvUs = define_host_time("call.conv_us", 10, "From the first event to the launch of a convolution");
const Coefficient kMatmulUs = define_host_time("call.matmul_us", 12, "From the first event to the launch of a matmul");
const Coefficient kLinearUs =
    define_host_time("call.linear_us", 15, "From the first event to the launch of a matmul with a bias");
const Coefficient kLaunchUs = define_host_time("call.launch_us", 5, "Between two launches of one call");
const Coefficient kReturnUs = define_host_time("call.return_us", 3, "From the last launch to the second event");

const Coefficient kLayerEventsUs("layer.events_us", "us", 4, 0.1, 50, "What a profiler's events add to a queued layer",
                                 {.architecture = 0, .gpu = 0, .library = 0, .setup = 0.4}, CoefficientRole::harness);
const Coefficient kEnqueueUs("layer.enqueue_us", "us", 40, 1, 500, "What the first layer waits for the host's enqueue",
                             {.architecture = 0, .gpu = 0, .library = 0, .setup = 0.5}, CoefficientRole::harness);

const Coefficient& select_host_latency(const Operator& op) {
    if (const auto* elementwise = std::get_if<Elementwise>(&op.descriptor)) {
        if (elementwise->kind != Elementwise::Kind::activation) return kArithmeticCallUs;
        return elementwise->flops_per_element > 1 ? kSmoothActivationUs : kActivationUs;
    }
    if (const auto* norm = std::get_if<Normalization>(&op.descriptor)) {
        return norm->kind == Normalization::Kind::softmax ? kSoftmaxUs : kNormUs;
    }
    if (const auto* matmul = std::get_if<Matmul>(&op.descriptor)) return matmul->bias ? kLinearUs : kMatmulUs;
    if (op.is<Pooling>()) return kPoolingUs;
    return op.is<Convolution>() ? kConvUs : kArithmeticCallUs;
}

double compute_host_factor(const Device& device) {
    return device[kHostSpeed] * (device.gpu.market == Market::desktop ? device[kDesktopHost] : 1) *
           (device.gpu.vendor == Vendor::amd ? device[kRocmHost] : 1) / device.host.speed;
}

/// The GPU is idle when the first event is recorded, so the host's work up to the first launch counts in full.
/// The second event waits for the kernels, or until the host records it.
double compute_event_interval_us(const OpLaunch& call, const LaunchTime& time, const Device& device) {
    const double host_factor = compute_host_factor(device);
    const double latency_us =
        host_factor * device[select_host_latency(call.op)] + device[kEventCycles] / get_clock_mhz(device);
    const double return_us = host_factor * device[kReturnUs];
    if (time.launches <= 1) return latency_us + host_factor * time.library_host_us + std::max(time.gpu_us, return_us);

    // No kernel starts before its launch. The critical path runs through the first, the longest or the last.
    const double gap_us = get_kernel_gap_us(device);
    const double launch_us = host_factor * device[kLaunchUs];
    const double from_first_us = time.gpu_us + (time.launches - 1) * gap_us;
    const double from_longest_us = from_first_us + time.leading_launches * (launch_us - gap_us) - time.leading_us;
    const double from_last_us = (time.launches - 1) * launch_us + host_factor * time.library_host_us + return_us;
    return latency_us + std::max({from_first_us, from_longest_us, from_last_us});
}

double compute_back_to_back_us(const OpLaunch& call, const LaunchTime& time, const StepContext& kind,
                               const Device& device) {
    return std::max(time.gpu_us + time.launches * get_kernel_gap_us(device),
                    HostModel(device, kind).compute_launch_us(call, time));
}

}  // namespace

double compute_timer_reading_us(Timing timing, const SampleStep& step, std::span<const LaunchTime> times,
                                const Device& device) {
    if (timing == Timing::wall) {
        Scheduler scheduler(device, step.kind);
        for (std::size_t i = 0; i < times.size(); ++i) scheduler.issue(step.calls[i], times[i]);
        return scheduler.compute_step_time().end_us;
    }
    double sum_us = 0;
    for (std::size_t i = 0; i < times.size(); ++i) {
        const OpLaunch& call = step.calls[i];
        sum_us += call.count * (timing == Timing::call     ? compute_event_interval_us(call, times[i], device)
                                : timing == Timing::stream ? compute_back_to_back_us(call, times[i], step.kind, device)
                                                           : times[i].gpu_us);
    }
    if (timing == Timing::layer && !times.empty()) {
        sum_us += device[kLayerEventsUs] + step.calls.front().dispatches * device[kEnqueueUs];
    }
    return sum_us;
}

}  // namespace layersim
