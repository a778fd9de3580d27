#pragma once

#include <optional>
#include <span>
#include <string>

#include "calibration/measurements/sample.hpp"

// The training data of the built-in fit, so that an error on it is never reported as a held-out error.

namespace layersim {

struct FittedSource {
    std::string name;
    std::string fingerprint;
    /// The mean error of a row, with its shape held out or, for a profile, the whole file.
    std::optional<double> held_out_error;
};

/// The same for the same times, whatever the file is called and however it was saved.
std::string compute_fingerprint(std::span<const Sample> samples);

/// The measurement of the built-in fit that has these samples.
std::optional<FittedSource> find_fitted_source(std::span<const Sample> samples);

/// The text of `calibration/fitted/sources.csv`.
std::string format_fitted_sources(std::span<const FittedSource> sources);

}  // namespace layersim
