#include "calibration/fit/linearizer.hpp"

#include <unordered_map>
#include <utility>

#include "calibration/measurements/timer_model.hpp"
#include "models/selection.hpp"

namespace layersim {
namespace {

constexpr double kRelativeStep = 1e-4;
/// Derivatives cost far more than times and change slowly, so each update refreshes those of every third operator.
constexpr std::size_t kDerivativeRefreshPeriod = 3;

/// The value of `evaluate()` with one coefficient raised by the relative step.
template <class Evaluate>
auto evaluate_perturbed(Device& device, std::size_t coefficient, const Evaluate& evaluate) {
    const double value = device.values[coefficient];
    device.values[coefficient] = value * (1 + kRelativeStep);
    const auto result = evaluate();
    device.values[coefficient] = value;
    return result;
}

/// The value of `evaluate()`, with the coefficients that it read in `reads`.
template <class Evaluate>
auto evaluate_recording_reads(Device& device, std::vector<std::size_t>& reads, const Evaluate& evaluate) {
    reads.clear();
    device.reads = &reads;
    const auto result = evaluate();
    device.reads = nullptr;
    return result;
}

}  // namespace

Linearizer::Linearizer(std::vector<const Sample*> samples)
    : samples_(std::move(samples)), derivative_sums_(get_coefficient_specs().size()) {
    std::unordered_map<Operator, std::size_t, OperatorHash> index_by_operator;
    for (const Sample* sample : samples_) {
        std::vector<std::size_t>& indices = operator_indices_.emplace_back();
        for (const SampleStep& step : sample->steps) {
            for (const OpLaunch& launch : step.calls) {
                const auto [entry, is_new] = index_by_operator.try_emplace(launch.op, operators_.size());
                if (is_new) operators_.push_back({&launch.op});
                indices.push_back(entry->second);
            }
        }
    }
}

void Linearizer::update_device(Device device) {
    device_ = std::move(device);
    for (std::size_t i = 0; i < operators_.size(); ++i) {
        TimedOperator& timed = operators_[i];
        PlanSelector selector;
        enumerate_plans(*timed.op, device_, selector);
        const Plan& plan = selector.best();
        require_supported(plan);
        const bool is_same_plan =
            plan.selection.algorithm == timed.selection.algorithm && plan.selection.variant == timed.selection.variant;
        timed.time = make_launch_time(plan);
        timed.selection = plan.selection;
        if (!is_same_plan || (update_count_ + i) % kDerivativeRefreshPeriod == 0) differentiate(timed);
    }
    ++update_count_;
}

void Linearizer::differentiate(TimedOperator& timed) {
    const auto compute_pinned_time = [&] {
        PlanSelector pinned(timed.selection);
        enumerate_plans(*timed.op, device_, pinned);
        return pinned.has_plan() ? make_launch_time(pinned.best()) : timed.time;
    };
    const LaunchTime before = evaluate_recording_reads(device_, reads_, compute_pinned_time);
    timed.derivatives.clear();
    for (const std::size_t coefficient : reads_) {
        const LaunchTime after = evaluate_perturbed(device_, coefficient, compute_pinned_time);
        const OperatorDerivative derivative{coefficient, (after.gpu_us - before.gpu_us) / kRelativeStep,
                                            (after.library_host_us - before.library_host_us) / kRelativeStep};
        if (derivative.gpu_us != 0 || derivative.library_host_us != 0) timed.derivatives.push_back(derivative);
    }
}

void Linearizer::add_derivative(const Sample& sample, std::size_t coefficient, double derivative_us) {
    if (derivative_us == 0 ||
        (!sample.fits_kernels && get_coefficient_specs()[coefficient].role == CoefficientRole::kernel))
        return;
    if (derivative_sums_[coefficient] == 0) touched_coefficients_.push_back(coefficient);
    derivative_sums_[coefficient] += derivative_us;
}

double Linearizer::add_step(const Sample& sample, const SampleStep& step, std::span<const std::size_t> operators) {
    times_.clear();
    for (const std::size_t index : operators) times_.push_back(operators_[index].time);
    const auto compute_reading_us = [&] {
        return step.repeats * compute_timer_reading_us(sample.timing, step, times_, device_);
    };
    const double reading_us = evaluate_recording_reads(device_, reads_, compute_reading_us);
    for (const std::size_t coefficient : reads_) {
        add_derivative(sample, coefficient,
                       (evaluate_perturbed(device_, coefficient, compute_reading_us) - reading_us) / kRelativeStep);
    }

    // The derivative of the reading by a launch's GPU or host time, assumed equal for all launches of the step. That is
    // exact for one launch and for a step that is GPU-bound or host-bound throughout, and good enough for a search
    // direction.
    const auto compute_sensitivity = [&](double LaunchTime::* component_us) {
        double sum_us = 0;
        for (std::size_t i = 0; i < times_.size(); ++i) {
            sum_us += step.calls[i].count * times_[i].*component_us;
            times_[i].*component_us *= 1 + kRelativeStep;
        }
        if (sum_us == 0) return 0.0;
        const double sensitivity = (compute_reading_us() - reading_us) / (kRelativeStep * sum_us);
        for (std::size_t i = 0; i < times_.size(); ++i) times_[i] = operators_[operators[i]].time;
        return sensitivity;
    };
    const double gpu_sensitivity = compute_sensitivity(&LaunchTime::gpu_us);
    const double host_sensitivity = compute_sensitivity(&LaunchTime::library_host_us);
    for (std::size_t i = 0; i < operators.size(); ++i) {
        for (const OperatorDerivative& derivative : operators_[operators[i]].derivatives) {
            add_derivative(sample, derivative.coefficient,
                           step.calls[i].count *
                               (gpu_sensitivity * derivative.gpu_us + host_sensitivity * derivative.library_host_us));
        }
    }
    return reading_us;
}

double Linearizer::predict_us(std::size_t sample_index, std::vector<LogDerivative>& derivatives) {
    const Sample& sample = *samples_[sample_index];
    std::span<const std::size_t> operators = operator_indices_[sample_index];
    double sum_us = 0;
    for (const SampleStep& step : sample.steps) {
        sum_us += add_step(sample, step, operators.first(step.calls.size()));
        operators = operators.subspan(step.calls.size());
    }
    derivatives.clear();
    for (const std::size_t coefficient : touched_coefficients_) {
        derivatives.push_back({coefficient, std::exchange(derivative_sums_[coefficient], 0)});
    }
    touched_coefficients_.clear();
    return sum_us;
}

}  // namespace layersim
