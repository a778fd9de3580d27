#include "sim/report/views/comparison_view.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "calibration/fit/fitted_sources.hpp"
#include "sim/support/files.hpp"
#include "sim/support/format.hpp"

namespace layersim {
namespace {

using ComparedRows = std::shared_ptr<const std::vector<ComparedRow>>;

Value get_input_shape(const ComparedRow& row) { return row.input_shape.empty() ? Value() : Value(row.input_shape); }

Table make_group_error_table(const std::string& key, const std::string& heading, std::string_view group,
                             std::vector<ErrorSummary> errors, std::string_view predicted_label) {
    return TableBuilder(key, heading, std::move(errors))
        .add(to_lower(group), group, Unit::text, &ErrorSummary::name)
        .add("rows", "Rows", Unit::count, &ErrorSummary::rows)
        .add("measured_us", "Measured", Unit::time_us, &ErrorSummary::measured_us)
        .add("predicted_us", predicted_label, Unit::time_us, &ErrorSummary::predicted_us)
        .add("total_error", "Total", Unit::percent_change, &ErrorSummary::compute_total_error)
        .add("mean_error", "Mean error", Unit::percent, &ErrorSummary::compute_mean_error)
        .add("summed_error", "Summed error", Unit::percent, &ErrorSummary::compute_summed_error)
        .add("gaps_us", "Absolute error", Unit::time_us, &ErrorSummary::absolute_error_us)
        .show_bar()
        .build();
}

void add_counter_columns(TableBuilder<ComparedRow>& table) {
    const auto add_pair = [&](std::string_view name, Unit unit, std::optional<double> Counters::* field) {
        table.add(format_text("measured_{}", name), "", unit,
                  [field](const ComparedRow& row) { return row.measured.*field; });
        table.add(format_text("predicted_{}", name), "", unit,
                  [field](const ComparedRow& row) { return row.predicted.*field; });
    };
    add_pair("flops", Unit::flops, &Counters::flops);
    add_pair("dram_read_bytes", Unit::bytes, &Counters::dram_read_bytes);
    add_pair("dram_write_bytes", Unit::bytes, &Counters::dram_write_bytes);
    add_pair("occupancy", Unit::percent, &Counters::occupancy);
    table.add("measured_memory_bound", "", Unit::text, &ComparedRow::measured_memory_bound)
        .add("predicted_memory_bound", "", Unit::text, &ComparedRow::predicted_memory_bound);
}

Table make_compared_layer_table(const ComparedRows& rows) {
    TableBuilder table("layers", "", rows);
    table.add("name", "", Unit::text, &ComparedRow::name)
        .add("type", "", Unit::text, &ComparedRow::type)
        .add("pass", "", Unit::text, &ComparedRow::pass)
        .add("layer", "", Unit::text, [](const ComparedRow& row) { return row.layer.empty() ? row.name : row.layer; })
        .add("input_shape", "", Unit::text, get_input_shape)
        .add("algorithm", "", Unit::text, &ComparedRow::algorithm)
        .add("measured_us", "", Unit::time_us, &ComparedRow::measured_us)
        .add("predicted_us", "", Unit::time_us, &ComparedRow::predicted_us)
        .add("error", "", Unit::percent_change, &ComparedRow::compute_relative_error);
    if (std::ranges::any_of(*rows,
                            [](const ComparedRow& row) { return row.measured.flops || row.measured.dram_bytes; })) {
        add_counter_columns(table);
    }
    return table.mark_csv().build();
}

Table make_largest_error_table(std::vector<ComparedRow> rows, std::string_view predicted_label, bool is_single_step) {
    const auto size = [&](const ComparedRow& row) {
        return std::abs(is_single_step ? row.compute_error_us() : row.compute_relative_error().value_or(0));
    };
    std::ranges::stable_sort(rows, std::greater{}, size);
    const bool has_backward = std::ranges::any_of(rows, &ComparedRow::backward);
    return TableBuilder("", "Largest errors first", std::move(rows))
        .add("", is_single_step ? "Layer" : "Row", Unit::text, &ComparedRow::name)
        .add("", "Type", Unit::text, &ComparedRow::type)
        .add("", has_backward ? "Pass" : "", Unit::text, &ComparedRow::pass)
        .add("", "Input", Unit::text, get_input_shape)
        .mark_optional()
        .add("", "Algorithm", Unit::text, &ComparedRow::algorithm)
        .mark_optional()
        .add("", "Measured", Unit::time_us, &ComparedRow::measured_us)
        .add("", predicted_label, Unit::time_us, &ComparedRow::predicted_us)
        .add("", "Difference", Unit::time_change_us, &ComparedRow::compute_error_us)
        .add("", "Error", Unit::percent_change, &ComparedRow::compute_relative_error)
        .build();
}

Table make_unmatched_table(std::span<const Measurement> measurements) {
    std::vector<UnmatchedRow> rows;
    for (const Measurement& measurement : measurements) {
        std::ranges::copy(measurement.unmatched, std::back_inserter(rows));
    }
    return TableBuilder("unmatched", "Rows without a match", std::move(rows))
        .add("name", "Row", Unit::text, &UnmatchedRow::name)
        .add("type", "Type", Unit::text, &UnmatchedRow::type)
        .add("measured_us", "Measured", Unit::time_us, &UnmatchedRow::measured_us)
        .add("reason", "Reason", Unit::text, &UnmatchedRow::reason)
        .build();
}

Chart make_parity_chart(const ComparedRows& rows, std::string_view predicted_label) {
    return {.kind = Chart::Kind::scatter,
            .heading = format_text("{} against measured", predicted_label),
            .data = TableBuilder("", "", rows)
                        .add("name", "Layer", Unit::text, &ComparedRow::name)
                        .add("type", "Type", Unit::category, &ComparedRow::type)
                        .add("measured", "Measured", Unit::time_us, &ComparedRow::measured_us)
                        .add("predicted", predicted_label, Unit::time_us, &ComparedRow::predicted_us)
                        .build(),
            .x = "measured",
            .y = {"predicted"},
            .color_by = "type",
            .name_by = "name",
            .reference_lines = {{.label = "No error"}}};
}

/// "Tesla T4", or "3 GPUs" where the rows have several.
template <class Name>
std::string format_name_or_count(std::span<const Measurement> measurements, std::string_view plural,
                                 const Name& get_sample_name) {
    std::set<std::string> names;
    for (const Measurement& measurement : measurements) {
        for (const MatchedRow& row : measurement.rows) names.insert(get_sample_name(row.sample));
    }
    return names.size() == 1 ? *names.begin() : format_text("{} {}", names.size(), plural);
}

FieldGroup make_assumed_scenario_fields(std::span<const Measurement> measurements) {
    return {.fields = {{"assumed_scenario", "Assumed", Unit::text, describe_assumed_scenario(measurements)}}};
}

}  // namespace

Report make_comparison_report(std::string_view title_prefix, std::span<const Measurement> measurements) {
    const bool is_single_file = measurements.size() == 1;
    const std::string files =
        is_single_file ? get_file_name(measurements.front().path) : format_text("{} files", measurements.size());
    const auto gpus = format_name_or_count(measurements, "GPUs", [](const Sample& sample) { return sample.gpu->name; });
    const auto frameworks = format_name_or_count(measurements, "frameworks",
                                                 [](const Sample& sample) { return sample.software->release(); });
    Report report{.title = format_text("{} {}", title_prefix, files),
                  .subtitle = format_text("{} · {} · {}", is_single_file ? measurements.front().format : "profiles",
                                          gpus, frameworks)};
    for (const Measurement& measurement : measurements) {
        for (const std::string& note : measurement.notes) {
            report.notes.push_back(is_single_file ? note
                                                  : format_text("{}: {}", get_file_name(measurement.path), note));
        }
    }
    return report.add(make_assumed_scenario_fields(measurements));
}

std::vector<Field> make_training_data_fields(std::span<const Measurement> measurements) {
    std::vector<FittedSource> sources;
    for (const Measurement& measurement : measurements) {
        if (auto source = find_fitted_source(make_weighted_samples(measurement))) sources.push_back(std::move(*source));
    }
    std::optional<double> held_out_error;
    if (measurements.size() == 1 && !sources.empty()) held_out_error = sources.front().held_out_error;
    std::string detail = sources.empty() ? "none of the files of the built-in fit has these times"
                                         : "the built-in coefficients were fitted on these rows";
    if (measurements.size() > 1 && !sources.empty()) {
        detail = format_text("the built-in coefficients were fitted on {} of these files", sources.size());
    } else if (held_out_error) {
        detail += format_text("; the held-out error of a row is {}", format_value(held_out_error, Unit::percent));
    }
    return {{"seen_by_built_in_fit", "In the built-in fit", Unit::text, !sources.empty(), detail},
            {"built_in_held_out_error", "", Unit::percent, held_out_error}};
}

void add_comparison(Report& report, std::vector<ComparedRow> rows, std::span<const Measurement> measurements,
                    std::string_view predicted_label) {
    const auto shared = std::make_shared<const std::vector<ComparedRow>>(rows);
    if (std::ranges::any_of(rows, &ComparedRow::backward)) {
        report.add(
            make_group_error_table("by_pass", "By pass", "Pass", summarize_errors_by_pass(rows), predicted_label));
    }
    report.add(make_group_error_table("by_type", "By type", "Type", summarize_errors_by_type(rows), predicted_label))
        .add(make_parity_chart(shared, predicted_label))
        .add(make_compared_layer_table(shared))
        .add(make_largest_error_table(std::move(rows), predicted_label,
                                      std::ranges::all_of(measurements, &Measurement::is_single_step)))
        .add(make_unmatched_table(measurements));
}

}  // namespace layersim
