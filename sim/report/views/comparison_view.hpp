#pragma once

#include "sim/analysis/profiles/comparison.hpp"
#include "sim/report/report.hpp"

// The sections that `validate` and `calibrate` share.

namespace layersim {

/// The title, the subtitle, the assumed scenario and the files' notes. `title_prefix` starts the title.
Report make_comparison_report(std::string_view title_prefix, std::span<const Measurement> measurements);

/// Whether the built-in coefficients were fitted on these rows, and their error when the rows were held out.
std::vector<Field> make_training_data_fields(std::span<const Measurement> measurements);

/// The errors by pass and by type, the rows in full as data and by absolute error for the reader, and the unmatched
/// ones. `predicted_label` says whose predictions they are.
void add_comparison(Report& report, std::vector<ComparedRow> rows, std::span<const Measurement> measurements,
                    std::string_view predicted_label);

}  // namespace layersim
