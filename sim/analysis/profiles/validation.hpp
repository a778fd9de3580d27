#pragma once

#include "sim/analysis/profiles/comparison.hpp"

namespace layersim {

/// The result of `sim validate`.
struct Validation {
    std::vector<ComparedRow> rows;
    std::vector<std::string> notes;
};

/// Predicts every matched row. `calibration` may be null.
Validation validate_measurements(std::span<const Measurement> measurements, const Calibration* calibration,
                                 const Progress& progress = {});

}  // namespace layersim
