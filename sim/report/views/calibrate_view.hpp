#pragma once

#include "sim/analysis/profiles/calibration_result.hpp"
#include "sim/report/report.hpp"

namespace layersim {

/// `output_path` is the file that the calibration was written to, or empty.
Report make_calibrate_report(CalibrationResult result, std::span<const Measurement> measurements,
                             const std::string& output_path);

}  // namespace layersim
