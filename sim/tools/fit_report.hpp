#pragma once

#include <span>
#include <string>

#include "calibration/fit/cross_validation.hpp"
#include "calibration/fit/fitted_sources.hpp"
#include "sim/tools/datasets.hpp"

namespace layersim {

/// The built-in fit. Its samples are those of each dataset in order.
struct BuiltInFit : CrossValidation {
    std::span<const Dataset> datasets;
};

/// Each table's mean errors as Markdown, with a row for each GPU too where asked.
std::string format_accuracy_table(const BuiltInFit& fit, bool by_gpu);

/// The training data, with each table's error on held-out shapes.
std::vector<FittedSource> list_fitted_sources(const BuiltInFit& fit);

/// For each profile of one step, the error of its total and the sum of its layers' errors, fitted and held out.
std::string format_profile_table(const BuiltInFit& fit);

/// Writes `DIRECTORY/TABLE.csv` for each table: its rows in order, their predictions, and the longest kernel's bounds.
void write_residuals(const BuiltInFit& fit, const std::string& directory);

/// The fitted value on each measured device of the coefficients whose names start with `prefix`.
std::string format_coefficient_values(const BuiltInFit& fit, const std::string& prefix);

}  // namespace layersim
