#pragma once

#include "calibration/fit/fit.hpp"

namespace layersim {

/// A user's samples fitted on top of the built-in coefficients. The vectors have one time for each sample.
struct UserFit {
    /// Its `sources` are left to the caller. It has no factors where the data supports no change.
    Calibration calibration;
    std::vector<double> built_in_us;
    /// By a fit without the sample, and by one without any of its shape. The built-in times, where nothing changed.
    std::vector<double> cross_validated_us;
    std::vector<double> held_out_shape_us;
    std::vector<double> fitted_us;
    /// False where some row may be one that no other can predict, as the one host-bound step of a table.
    bool is_cross_validated = true;
};

/// Keeps the fit if it predicts held-out samples better and held-out shapes no worse or, for timed networks and very
/// few samples, if it corrects a large error at no cost to held-out ones. `totals` are whole steps
/// that contain the samples. They would leak held-out samples, so they enter only the last fit.
UserFit fit_user_calibration(std::span<const Sample> samples, std::span<const Sample> totals = {},
                             const Progress& progress = {});

}  // namespace layersim
