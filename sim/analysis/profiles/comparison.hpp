#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "calibration/coefficients/calibration.hpp"
#include "calibration/fit/user_fit.hpp"
#include "sim/analysis/profiles/measurement.hpp"

// Measured and predicted times of each row, and their errors.

namespace layersim {

struct ComparedRow {
    std::string name;
    std::string type;
    std::string layer;
    bool backward = false;
    AxisSizes input_shape;
    double measured_us = 0;
    double predicted_us = 0;
    double resolution_us = 0;
    std::string_view algorithm;

    // Only where the profile has counters.
    Counters measured;
    Counters predicted;
    std::optional<bool> measured_memory_bound;
    std::optional<bool> predicted_memory_bound;

    [[nodiscard]] std::string_view pass() const { return backward ? "backward" : "forward"; }
    /// A measured 0 stands for any time under the resolution.
    [[nodiscard]] double compute_error_us() const;
    [[nodiscard]] std::optional<double> compute_relative_error() const;
};

/// The errors of some rows, as fractions.
struct ErrorSummary {
    std::string name;
    std::size_t rows = 0;
    double measured_us = 0;
    double predicted_us = 0;
    double absolute_error_us = 0;  ///< The sum of the rows' absolute errors.

    void add(const ComparedRow& row);
    [[nodiscard]] std::optional<double> compute_total_error() const;
    /// The sum of absolute errors over the measured total, so that errors of opposite sign do not cancel.
    [[nodiscard]] std::optional<double> compute_summed_error() const;
    /// Over the rows whose time is not 0.
    [[nodiscard]] std::optional<double> compute_mean_error() const;

private:
    double timed_row_count_ = 0;
    double relative_sum_ = 0;
};

/// Every matched row, predicted by the built-in coefficients and the calibration, if any.
std::vector<ComparedRow> compare_with_predictions(std::span<const Measurement> measurements,
                                                  const Calibration* calibration);

/// Fits a user's factors to all the measurements.
UserFit fit_measurements(std::span<const Measurement> measurements, const Progress& progress);

/// Every matched row, with one of the lists of times that `fit_measurements` gave.
std::vector<ComparedRow> compare_with_predictions(std::span<const Measurement> measurements,
                                                  std::span<const double> sample_times_us);

ErrorSummary summarize_errors(std::span<const ComparedRow> rows);
/// By type, with backward rows apart. The largest absolute errors come first.
std::vector<ErrorSummary> summarize_errors_by_type(std::span<const ComparedRow> rows);
std::vector<ErrorSummary> summarize_errors_by_pass(std::span<const ComparedRow> rows);

/// How many rows of a kind agree with the prediction.
struct AgreementCount {
    std::size_t agreeing = 0;
    std::size_t rows = 0;

    void add(bool agrees) {
        agreeing += agrees ? 1 : 0;
        ++rows;
    }
};

struct CounterAgreement {
    static constexpr double kFlopsTolerance = 0.01;

    AgreementCount conv_flops;
    AgreementCount memory_bound;  ///< Of the rows that the counters call memory-bound.
    AgreementCount math_bound;
    std::optional<double> mean_occupancy_error;
};

CounterAgreement compute_counter_agreement(std::span<const ComparedRow> rows);

}  // namespace layersim
