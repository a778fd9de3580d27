#include "sim/report/views/calibrate_view.hpp"

#include <cmath>

#include "sim/report/views/comparison_view.hpp"
#include "sim/support/format.hpp"

namespace layersim {
namespace {

constexpr double kMinShownCoefficientChange = 0.02;

struct ErrorMetric {
    std::string_view key;
    std::string_view label;
    std::optional<double> (ErrorSummary::*compute)() const;
};

Table make_coefficient_change_table(std::string key, std::vector<CoefficientChange> changes) {
    const auto make_spec_getter = [](auto CoefficientSpec::* field) {
        return [field](const CoefficientChange& change) { return change.spec->*field; };
    };
    return TableBuilder(std::move(key),
                        format_text("Coefficients that changed by {:g}% or more", 100 * kMinShownCoefficientChange),
                        std::move(changes))
        .add("name", "Coefficient", Unit::text, make_spec_getter(&CoefficientSpec::name))
        .add("scope", "Scope", Unit::text, &CoefficientChange::scope)
        .add("built_in", "Built in", Unit::number, &CoefficientChange::built_in)
        .add("fitted", "Fitted", Unit::number, &CoefficientChange::fitted)
        .add("unit", "Unit", Unit::text, make_spec_getter(&CoefficientSpec::unit))
        .add("change", "Change", Unit::percent_change, &CoefficientChange::compute_relative_change)
        .add("meaning", "Meaning", Unit::text, make_spec_getter(&CoefficientSpec::description))
        .mark_optional()
        .build();
}

Table make_cross_validation_table(const CalibrationResult& result) {
    const auto make_getter = [](const ErrorSummary& errors) {
        return [errors](const ErrorMetric& metric) { return std::abs((errors.*metric.compute)().value_or(0)); };
    };
    return TableBuilder("errors", "Error before, and cross-validated after",
                        std::vector<ErrorMetric>{{"mean", "Mean of a row", &ErrorSummary::compute_mean_error},
                                                 {"summed", "Summed over rows", &ErrorSummary::compute_summed_error},
                                                 {"total", "Of the total", &ErrorSummary::compute_total_error}})
        .add("measure", "", Unit::text, &ErrorMetric::key)
        .add("", "Error", Unit::text, &ErrorMetric::label)
        .add("built_in", "Before", Unit::percent, make_getter(result.built_in_errors))
        .add("cross_validated", "On held-out rows", Unit::percent, make_getter(result.held_out_row_errors))
        .add("unseen_shape", "On held-out shapes", Unit::percent, make_getter(result.held_out_shape_errors))
        .add("fitted", "On the fitted rows", Unit::percent, make_getter(result.fitted_errors))
        .build();
}

FieldGroup make_calibration_summary(const CalibrationResult& result, std::span<const Measurement> measurements,
                                    const std::string& output_path) {
    const bool is_changed = !result.changes.empty();
    const bool is_written = !output_path.empty();
    FieldGroup group{
        .fields = {{"output", "Written to", Unit::text, is_written ? Value(output_path) : Value("nothing"),
                    is_written ? "use it with --calibration " + output_path : "add -o FILE to keep the result"},
                   {"matched_rows", "Rows", Unit::count, result.held_out_rows.size()},
                   {"changed", "", Unit::text, is_changed},
                   {"", "Coefficients changed", Unit::count, result.changes.size(),
                    is_changed ? "" : "the data supports no change: held-out rows are predicted no better"}}};
    group.fields.append_range(make_training_data_fields(measurements));
    return group;
}

}  // namespace

Report make_calibrate_report(CalibrationResult result, std::span<const Measurement> measurements,
                             const std::string& output_path) {
    Report report = make_comparison_report("Calibration on", measurements);
    if (result.changes.empty()) {
        report.notes.emplace_back("The data supports no change, so the calibration keeps the built-in coefficients.");
    }
    if (!result.is_cross_validated) {
        report.notes.emplace_back(
            "There are too few similar rows to cross-validate: a row that alone measures some overhead is not "
            "predicted "
            "when held out. Time more steps to check the fit.");
    }
    report.add(make_calibration_summary(result, measurements, output_path))
        .add(make_cross_validation_table(result))
        .add(strip_labels(make_coefficient_change_table("coefficients", result.changes), "coefficients"));
    std::erase_if(result.changes, [](const CoefficientChange& change) {
        return std::abs(change.compute_relative_change()) < kMinShownCoefficientChange;
    });
    report.add(make_coefficient_change_table("", std::move(result.changes)));
    add_comparison(report, std::move(result.held_out_rows), measurements, "Held out");
    return report;
}

}  // namespace layersim
