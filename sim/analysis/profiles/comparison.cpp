#include "sim/analysis/profiles/comparison.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "calibration/measurements/measured_device.hpp"
#include "models/selection.hpp"

namespace layersim {
namespace {

ComparedRow make_compared_row(const MatchedRow& row, double predicted_us) {
    return {.name = row.name,
            .type = row.type,
            .layer = row.layer,
            .backward = row.backward,
            .input_shape = row.input_shape,
            .measured_us = row.sample.measured_us,
            .predicted_us = predicted_us,
            .resolution_us = row.sample.resolution_us};
}

/// Adds the selected plans' algorithm and counters.
void add_plan_details(const MatchedRow& row, const Device& device, ComparedRow& result) {
    CounterSum sum;
    double longest_us = 0;
    DataType type = DataType::fp32;
    for (const OpLaunch& call : row.sample.steps.front().calls) {
        const Plan plan = select_plan(call.op, device);
        const PlanTotals totals = compute_plan_totals(plan);
        const double read_bytes = call.count * totals.dram.read_bytes;
        const double write_bytes = call.count * totals.dram.write_bytes;
        sum.add(
            {call.count * totals.executed_flops, read_bytes + write_bytes, read_bytes, write_bytes, totals.occupancy},
            call.count * plan.time_us);
        if (plan.time_us <= longest_us) continue;
        longest_us = plan.time_us;
        result.algorithm = plan.selection.algorithm;
        type = call.op.type;
    }
    if (!row.counters.flops && !row.counters.dram_bytes) return;
    result.measured = row.counters;
    result.predicted = sum.total();
    const auto intensity = row.counters.arithmetic_intensity();
    if (!intensity) return;
    const double ridge = compute_ridge_flops_per_byte(device.gpu, type);
    result.measured_memory_bound = *intensity < ridge;
    result.predicted_memory_bound =
        result.predicted.flops.value_or(0) < ridge * result.predicted.dram_bytes.value_or(0);
}

void compare_step(const Measurement& measurement, const Calibration* calibration, std::vector<ComparedRow>& rows) {
    const Device device = make_sample_device(measurement.rows.front().sample, calibration);
    for (const MatchedRow& row : measurement.rows) {
        rows.push_back(make_compared_row(row, row.has_work() ? predict_sample_us(row.sample, device) : 0));
        add_plan_details(row, device, rows.back());
    }
}

void compare_benchmarks(const Measurement& measurement, const Calibration* calibration,
                        std::vector<ComparedRow>& rows) {
    SampleRefs samples;
    for (const MatchedRow& row : measurement.rows) samples.push_back(&row.sample);
    const ScopeHierarchy devices{[&](const Sample& sample) { return make_sample_device(sample, calibration); },
                                 [](const Sample&) { return std::vector<FitScope>{}; }};
    const auto times_us = predict_samples_us(samples, devices, {});
    for (std::size_t index = 0; index < samples.size(); ++index) {
        rows.push_back(make_compared_row(measurement.rows[index], times_us[index]));
    }
}

template <class Name>
std::vector<ErrorSummary> summarize_errors_by(std::span<const ComparedRow> rows, const Name& get_group_name) {
    std::map<std::string, ErrorSummary> groups;
    for (const ComparedRow& row : rows) groups[get_group_name(row)].add(row);
    std::vector<ErrorSummary> errors;
    for (auto& [name, group] : groups) errors.emplace_back(std::move(group)).name = name;
    std::ranges::stable_sort(errors, std::greater{}, &ErrorSummary::absolute_error_us);
    return errors;
}

std::optional<double> divide_if_positive(double numerator, double denominator) {
    return denominator > 0 ? std::optional(numerator / denominator) : std::nullopt;
}

}  // namespace

double ComparedRow::compute_error_us() const {
    return predicted_us - (measured_us > 0 ? measured_us : std::min(predicted_us, resolution_us));
}

std::optional<double> ComparedRow::compute_relative_error() const {
    return divide_if_positive(compute_error_us(), measured_us);
}

void ErrorSummary::add(const ComparedRow& row) {
    ++rows;
    measured_us += row.measured_us;
    predicted_us += row.predicted_us;
    absolute_error_us += std::abs(row.compute_error_us());
    if (const auto error = row.compute_relative_error()) {
        ++timed_row_count_;
        relative_sum_ += std::abs(*error);
    }
}

std::optional<double> ErrorSummary::compute_total_error() const {
    return divide_if_positive(predicted_us - measured_us, measured_us);
}
std::optional<double> ErrorSummary::compute_summed_error() const {
    return divide_if_positive(absolute_error_us, measured_us);
}
std::optional<double> ErrorSummary::compute_mean_error() const {
    return divide_if_positive(relative_sum_, timed_row_count_);
}

std::vector<ComparedRow> compare_with_predictions(std::span<const Measurement> measurements,
                                                  const Calibration* calibration) {
    std::vector<ComparedRow> rows;
    for (const Measurement& measurement : measurements) {
        (measurement.is_single_step ? compare_step : compare_benchmarks)(measurement, calibration, rows);
    }
    return rows;
}

UserFit fit_measurements(std::span<const Measurement> measurements, const Progress& progress) {
    std::vector<Sample> samples;
    std::vector<Sample> totals;
    for (const Measurement& measurement : measurements) {
        std::ranges::move(make_weighted_samples(measurement), std::back_inserter(samples));
        if (!measurement.step_total) continue;
        totals.push_back(std::move(samples.back()));
        samples.pop_back();
    }
    return fit_user_calibration(samples, totals, progress);
}

std::vector<ComparedRow> compare_with_predictions(std::span<const Measurement> measurements,
                                                  std::span<const double> sample_times_us) {
    std::vector<ComparedRow> rows;
    std::size_t sample_index = 0;
    for (const Measurement& measurement : measurements) {
        for (const MatchedRow& row : measurement.rows) {
            rows.push_back(make_compared_row(row, row.has_work() ? sample_times_us[sample_index++] : 0));
        }
    }
    return rows;
}

ErrorSummary summarize_errors(std::span<const ComparedRow> rows) {
    ErrorSummary errors;
    for (const ComparedRow& row : rows) errors.add(row);
    return errors;
}

std::vector<ErrorSummary> summarize_errors_by_type(std::span<const ComparedRow> rows) {
    return summarize_errors_by(rows,
                               [](const ComparedRow& row) { return row.backward ? row.type + " backward" : row.type; });
}

std::vector<ErrorSummary> summarize_errors_by_pass(std::span<const ComparedRow> rows) {
    return summarize_errors_by(rows, [](const ComparedRow& row) { return std::string(row.pass()); });
}

CounterAgreement compute_counter_agreement(std::span<const ComparedRow> rows) {
    CounterAgreement agreement;
    double occupancy_error_sum = 0;
    double occupancy_row_count = 0;
    for (const ComparedRow& row : rows) {
        if (const double flops = row.measured.flops.value_or(0); flops > 0 && row.type == "conv") {
            agreement.conv_flops.add(std::abs(row.predicted.flops.value_or(0) / flops - 1) <=
                                     CounterAgreement::kFlopsTolerance);
        }
        if (row.measured_memory_bound) {
            (*row.measured_memory_bound ? agreement.memory_bound : agreement.math_bound)
                .add(row.predicted_memory_bound == row.measured_memory_bound);
        }
        if (row.measured.occupancy > 0) {
            occupancy_error_sum += std::abs(row.predicted.occupancy.value_or(0) - row.measured.occupancy.value_or(0));
            ++occupancy_row_count;
        }
    }
    agreement.mean_occupancy_error = divide_if_positive(occupancy_error_sum, occupancy_row_count);
    return agreement;
}

}  // namespace layersim
