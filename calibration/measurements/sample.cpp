#include "calibration/measurements/sample.hpp"

#include "calibration/measurements/timer_model.hpp"
#include "models/selection.hpp"
#include "sim/support/error.hpp"

namespace layersim {
namespace {

Workload classify_workload(const Operator& op) {
    if (op.is<Convolution>()) return Workload::conv;
    if (op.is<Matmul>()) return Workload::matmul;
    if (op.is<Attention>()) return Workload::attention;
    return op.is<Collective>() ? Workload::collective : Workload::layer;
}

}  // namespace

Names get_names(Timing /*timing*/) {
    static constexpr auto kNames = std::to_array<std::string_view>({"kernel", "stream", "call", "wall", "layer"});
    return kNames;
}

Names get_names(Workload /*workload*/) {
    static constexpr auto kNames = std::to_array<std::string_view>(
        {"layer", "conv", "matmul", "attention", "collective", "cnn", "transformer", "generation"});
    return kNames;
}

Sample make_operator_sample(const Operator& op, std::shared_ptr<const Gpu> gpu, const SoftwareStack& software,
                            Timing timing, double measured_us) {
    return {.gpu = std::move(gpu),
            .software = &software,
            .timing = timing,
            .steps = {{.calls = {{.op = op}}}},
            .workload = classify_workload(op),
            .type = op.type,
            .measured_us = measured_us,
            .group = compute_shape_group(op)};
}

std::uint64_t compute_shape_group(const Operator& op) {
    Operator shape{.descriptor = op.descriptor};
    if (auto* elementwise = std::get_if<Elementwise>(&shape.descriptor))
        *elementwise = {.elements = elementwise->elements};
    return OperatorHash{}(shape);
}

void require_supported(const Plan& plan) {
    if (!plan.unsupported_reason) return;
    throw InputError("algorithm {} does not apply: {}", plan.selection.algorithm, *plan.unsupported_reason);
}

double predict_sample_us(const Sample& sample, const Device& device) {
    double sum_us = 0;
    std::vector<LaunchTime> times;
    for (const SampleStep& step : sample.steps) {
        times.clear();
        for (const OpLaunch& call : step.calls) {
            const Plan plan = select_plan(call.op, device);
            require_supported(plan);
            times.push_back(make_launch_time(plan));
        }
        sum_us += step.repeats * compute_timer_reading_us(sample.timing, step, times, device);
    }
    return sum_us;
}

}  // namespace layersim
