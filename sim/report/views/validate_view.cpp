#include "sim/report/views/validate_view.hpp"

#include <algorithm>

#include "sim/report/views/comparison_view.hpp"
#include "sim/support/format.hpp"

namespace layersim {
namespace {

FieldGroup make_validation_summary(std::span<const ComparedRow> rows, std::span<const Measurement> measurements) {
    const ErrorSummary errors = summarize_errors(rows);
    std::size_t unmatched_count = 0;
    double unmatched_us = 0;
    for (const Measurement& measurement : measurements) {
        unmatched_count += measurement.unmatched.size();
        for (const UnmatchedRow& row : measurement.unmatched) unmatched_us += row.measured_us;
    }
    const std::string measured_remark =
        unmatched_us > 0 ? format_value(unmatched_us, Unit::time_us) + " of it in unmatched rows" : "";
    const std::string predicted_remark = format_value(errors.compute_total_error(), Unit::percent_change) +
                                         (unmatched_us > 0 ? " on the matched rows" : "");
    FieldGroup group{.fields = {
                         {"measured_us", "Measured", Unit::time_us, errors.measured_us + unmatched_us, measured_remark},
                         {"predicted_us", "Predicted", Unit::time_us, errors.predicted_us, predicted_remark},
                         {"total_error", "", Unit::percent_change, errors.compute_total_error()},
                         {"mean_error", "Mean error of a row", Unit::percent, errors.compute_mean_error()},
                         {"summed_error", "Summed error", Unit::percent, errors.compute_summed_error(),
                          "absolute errors over the measured total"},
                         {"matched_rows", "Rows matched", Unit::count, rows.size(),
                          format_text("of {}", rows.size() + unmatched_count)},
                         {"unmatched_rows", "", Unit::count, unmatched_count},
                         {"unmatched_us", "", Unit::time_us, unmatched_us},
                     }};
    group.fields.append_range(make_training_data_fields(measurements));
    return group;
}

Field make_agreement_field(std::string key, std::string label, const AgreementCount& count) {
    std::optional<double> fraction;
    if (count.rows > 0) fraction = static_cast<double>(count.agreeing) / static_cast<double>(count.rows);
    return {std::move(key), std::move(label), Unit::percent, fraction,
            format_text("{} of {}", count.agreeing, count.rows)};
}

FieldGroup make_counter_agreement_fields(const CounterAgreement& agreement) {
    const AgreementCount bounds{agreement.memory_bound.agreeing + agreement.math_bound.agreeing,
                                agreement.memory_bound.rows + agreement.math_bound.rows};
    return {
        "counters",
        "Counters",
        {make_agreement_field("conv_flops_agreement", "Convolutions' executed FLOPs within 1%", agreement.conv_flops),
         {"mean_occupancy_error", "Mean occupancy error", Unit::percent, agreement.mean_occupancy_error,
          "of an SM's warps"},
         make_agreement_field("bound_agreement", "Roofline bound agrees", bounds),
         make_agreement_field("memory_bound_agreement", "  in memory-bound rows", agreement.memory_bound),
         make_agreement_field("math_bound_agreement", "  in math-bound rows", agreement.math_bound)}};
}

}  // namespace

Report make_validate_report(Validation validation, std::span<const Measurement> measurements) {
    Report report = make_comparison_report("Validation against", measurements);
    report.notes.append_range(validation.notes);
    report.add(make_validation_summary(validation.rows, measurements));
    if (std::ranges::any_of(validation.rows, [](const ComparedRow& row) { return row.measured.flops > 0; })) {
        report.add(make_counter_agreement_fields(compute_counter_agreement(validation.rows)));
    }
    add_comparison(report, std::move(validation.rows), measurements, "Predicted");
    return report;
}

}  // namespace layersim
