#pragma once

#include "sim/analysis/profiles/comparison.hpp"

namespace layersim {

/// One coefficient that a calibration changes, on the first measured device of its scope.
struct CoefficientChange {
    const CoefficientSpec* spec = nullptr;
    std::string scope;
    double built_in = 0;
    double fitted = 0;

    [[nodiscard]] double compute_relative_change() const { return fitted / built_in - 1; }
};

/// The result of `sim calibrate`.
struct CalibrationResult {
    Calibration calibration;
    std::vector<CoefficientChange> changes;  ///< The largest first.
    std::vector<ComparedRow> held_out_rows;
    ErrorSummary built_in_errors;
    ErrorSummary held_out_row_errors;
    ErrorSummary held_out_shape_errors;
    ErrorSummary fitted_errors;
    bool is_cross_validated = true;  ///< See `UserFit`.
};

/// `measurements` are the files under `scenario`. Throws an InputError where their times cannot be of that scenario,
/// and names the flag that would explain them.
CalibrationResult calibrate_measurements(const MeasurementFiles& files, const Scenario& scenario,
                                         std::span<const Measurement> measurements, const Progress& progress = {});

}  // namespace layersim
