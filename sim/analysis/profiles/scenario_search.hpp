#pragma once

#include "calibration/profiles/read.hpp"
#include "sim/analysis/profiles/comparison.hpp"

// Finds a forgotten or wrong flag: the one change to the scenario under which the built-in model matches the times.

namespace layersim {

struct ScenarioCorrection {
    Setting setting;
    double error = 0;          ///< Of the built-in coefficients with the setting. See `compute_robust_error`.
    bool was_omitted = false;  ///< The user left the flag at its default.
    std::string table_path{};  ///< Set where the value replaces `cell_value` in this table's cells, and not a flag.
    std::string cell_value{};
};

/// The smaller of the mean and the summed error, so that neither many short rows nor a few long ones dominate.
double compute_robust_error(const ErrorSummary& errors);

/// Tries other values of each flag that the files depend on, and of the gpu, net, dtype and mode cells of their tables.
/// `measurements` are the files under `scenario`.
/// The smallest error comes first.
std::vector<ScenarioCorrection> list_scenario_corrections(const MeasurementFiles& files, const Scenario& scenario,
                                                          std::span<const Measurement> measurements,
                                                          const Progress& progress = {});

}  // namespace layersim
