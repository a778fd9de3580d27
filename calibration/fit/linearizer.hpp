#pragma once

#include <vector>

#include "calibration/measurements/sample.hpp"

namespace layersim {

/// The derivative of a time by the logarithm of one coefficient.
struct LogDerivative {
    std::size_t coefficient = 0;
    double value = 0;
};

/// Predicts and differentiates samples that share a device. Each distinct operator is timed once.
class Linearizer {
public:
    explicit Linearizer(std::vector<const Sample*> samples);

    [[nodiscard]] const std::vector<const Sample*>& samples() const { return samples_; }
    /// Times every operator with these coefficients, and refreshes the derivatives of its selected plan.
    void update_device(Device device);
    /// The predicted time of one sample, and its derivatives in microseconds.
    double predict_us(std::size_t sample_index, std::vector<LogDerivative>& derivatives);

private:
    struct OperatorDerivative {
        std::size_t coefficient;
        double gpu_us;
        double library_host_us;
    };
    struct TimedOperator {
        const Operator* op;
        LaunchTime time;
        PlanSelection selection;
        std::vector<OperatorDerivative> derivatives;
    };

    void differentiate(TimedOperator& timed);
    double add_step(const Sample& sample, const SampleStep& step, std::span<const std::size_t> operators);
    void add_derivative(const Sample& sample, std::size_t coefficient, double derivative_us);

    std::vector<const Sample*> samples_;
    std::vector<TimedOperator> operators_;
    std::vector<std::vector<std::size_t>> operator_indices_;  ///< For each launch of each step, in order.
    Device device_;
    std::size_t update_count_ = 0;
    std::vector<std::size_t> reads_;
    std::vector<LaunchTime> times_;
    std::vector<double> derivative_sums_;
    std::vector<std::size_t> touched_coefficients_;
};

}  // namespace layersim
