#include "sim/analysis/profiles/calibration_result.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "calibration/measurements/measured_device.hpp"
#include "sim/analysis/profiles/scenario_search.hpp"
#include "sim/support/error.hpp"
#include "sim/support/files.hpp"
#include "sim/support/format.hpp"

namespace layersim {
namespace {

/// No clock or library makes a GPU this much faster or slower than its model; a wrong batch or unit does.
constexpr double kMaxPlausibleRatio = 5;
/// Held-out errors on public traces of the right scenario reach 30%.
constexpr double kMaxCalibratedError = 0.4;
/// Under this error of the built-in coefficients, the scenario is taken to be right.
constexpr double kMinSuspectError = 0.2;
/// What the built-in coefficients reach under the right scenario.
constexpr double kTypicalBuiltInError = 0.1;
/// With fewer rows, one of a hundred scenarios would match them by chance.
constexpr std::size_t kMinRowsToContradictFlag = 10;
/// How far a real machine is from its model: the GPU's clock and power limit, and the speed of the host.
constexpr double kMaxGpuSpeedRatio = 1.6;
constexpr double kMaxHostSpeedRatio = 3;

/// Whether the time is further from the model's than another clock or another host would put it.
bool exceeds_machine_variation(const MatchedRow& row) {
    if (!row.has_work() || row.sample.measured_us <= 0) return false;
    const auto predict_us = [&](double host_speed_ratio) {
        Device device = make_sample_device(row.sample);
        device.host.speed *= host_speed_ratio;
        return predict_sample_us(row.sample, device);
    };
    const double nominal_us = predict_us(1);
    return row.sample.measured_us > std::max(nominal_us * kMaxGpuSpeedRatio, predict_us(1 / kMaxHostSpeedRatio)) ||
           row.sample.measured_us < std::min(nominal_us / kMaxGpuSpeedRatio, predict_us(kMaxHostSpeedRatio));
}

std::string describe_correction(const ScenarioCorrection& correction) {
    const auto& [key, value] = correction.setting;
    const std::string effect =
        format_text("explains them, with an error of {:.0f}% and no fit", 100 * correction.error);
    if (correction.table_path.empty()) {
        return format_text("--{} {} {}; use that flag{}", key, value, effect,
                           correction.was_omitted ? ", or state the assumed value" : "");
    }
    return format_text("--{} {} {}; write {} in place of '{}' in the {} column of {}", key, value, effect, value,
                       make_excerpt(correction.cell_value), key, get_file_name(correction.table_path));
}

/// Decides whether measured times are of the scenario that the user gave.
class ScenarioCheck {
public:
    ScenarioCheck(const MeasurementFiles& files, const Scenario& scenario, std::span<const Measurement> measurements,
                  const Progress& progress)
        : files_(files), scenario_(scenario), measurements_(measurements), progress_(progress) {}

    /// Before the fit: the device, and the times' order of magnitude.
    void require_plausible_times(const Measurement& measurement) const {
        const Gpu& gpu = *measurement.rows.front().sample.gpu;
        if (measurement.unsupported_reason) {
            throw InputError("{}: cannot calibrate {}: {}", measurement.path, gpu.id, *measurement.unsupported_reason);
        }
        if (gpu.vendor == Vendor::cpu) return;
        const std::vector<ComparedRow> rows = compare_with_predictions({&measurement, 1}, nullptr);
        std::vector<double> ratios;
        for (const ComparedRow& row : rows) {
            if (row.measured_us > 0 && row.predicted_us > 0) ratios.push_back(row.measured_us / row.predicted_us);
        }
        if (ratios.empty()) return;
        const auto median = ratios.begin() + std::ssize(ratios) / 2;
        std::ranges::nth_element(ratios, median);
        if (std::max(*median, 1 / *median) <= kMaxPlausibleRatio) return;
        reject(
            format_text("the median time in {} is {:.3g} times the predicted one", get_file_name(measurement.path),
                        *median),
            find_correction([](const ScenarioCorrection& correction) { return correction.error < kMinSuspectError; }));
    }

    /// After the fit: its error must be small, and no other value of a flag may do as well without a fit.
    void require_explained_times(const CalibrationResult& result) const {
        const double built_in_error = compute_robust_error(result.built_in_errors);
        const double error =
            compute_robust_error(result.is_cross_validated ? result.held_out_row_errors : result.fitted_errors);
        if (std::max(built_in_error, error) <= kMinSuspectError) return;
        const bool is_poor_fit = error > kMaxCalibratedError;
        const bool is_gpu = measurements_.front().rows.front().sample.gpu->vendor != Vendor::cpu;
        if (!is_gpu && !is_poor_fit) return;
        const bool has_few_rows = result.held_out_rows.size() < kMinRowsToContradictFlag;
        const bool is_implausible = has_few_rows && std::ranges::any_of(measurements_, [](const Measurement& each) {
                                        return std::ranges::any_of(each.rows, exceeds_machine_variation);
                                    });
        const auto correction = find_correction([&](const ScenarioCorrection& candidate) {
            if (candidate.error > built_in_error / 2) return false;
            if (candidate.was_omitted || is_implausible)
                return candidate.error <= std::max(error, kTypicalBuiltInError);
            return candidate.error <= error && (is_poor_fit || !has_few_rows);
        });
        if (!is_poor_fit && !correction) return;
        reject(
            format_text("the error is {:.0f}% before the fit and {:.0f}% after it", 100 * built_in_error, 100 * error),
            correction);
    }

private:
    template <class Predicate>
    [[nodiscard]] std::optional<ScenarioCorrection> find_correction(const Predicate& explains_times) const {
        const auto corrections = list_scenario_corrections(files_, scenario_, measurements_, progress_);
        const auto found = std::ranges::find_if(corrections, explains_times);
        return found == corrections.end() ? std::nullopt : std::optional(*found);
    }

    [[noreturn]] void reject(const std::string& evidence, const std::optional<ScenarioCorrection>& correction) const {
        const std::string remedy =
            correction ? describe_correction(*correction)
                       : "check --net, --batch, --dtype, --gpu and the unit of time, and see sim validate for the rows "
                         "that differ";
        throw InputError("{}: the times do not match the assumed scenario ({}): {}; {}", measurements_.front().path,
                         describe_assumed_scenario(measurements_), evidence, remedy);
    }

    const MeasurementFiles& files_;
    const Scenario& scenario_;
    std::span<const Measurement> measurements_;
    const Progress& progress_;
};

std::vector<CoefficientChange> list_coefficient_changes(const Calibration& calibration,
                                                        std::span<const Measurement> measurements) {
    std::vector<CoefficientChange> changes;
    std::set<std::string> listed_scopes;
    const auto add_changes = [&](const Sample& sample) {
        for (const FitScope& scope : get_user_scopes(*sample.gpu, *sample.software)) {
            const auto found = calibration.factors.find(scope.name);
            if (found == calibration.factors.end() || !listed_scopes.insert(scope.name).second) continue;
            const Device before = make_user_base_device(sample);
            const Device after = make_sample_device(sample, &calibration);
            for (const auto& [index, factor] : found->second) {
                changes.push_back(
                    {&get_coefficient_specs()[index], scope.name, before.values[index], after.values[index]});
            }
        }
    };
    for (const Measurement& measurement : measurements) {
        for (const MatchedRow& row : measurement.rows) add_changes(row.sample);
    }
    std::ranges::stable_sort(changes, {}, [](const CoefficientChange& change) {
        return std::pair(-std::abs(std::log(change.fitted / change.built_in)), std::string_view(change.spec->name));
    });
    return changes;
}

}  // namespace

CalibrationResult calibrate_measurements(const MeasurementFiles& files, const Scenario& scenario,
                                         std::span<const Measurement> measurements, const Progress& progress) {
    const ScenarioCheck check(files, scenario, measurements, progress);
    for (const Measurement& measurement : measurements) check.require_plausible_times(measurement);
    const UserFit fit = fit_measurements(measurements, progress);
    const auto summarize = [&](std::span<const double> predictions_us) {
        return summarize_errors(compare_with_predictions(measurements, predictions_us));
    };
    CalibrationResult result{.calibration = fit.calibration,
                             .changes = list_coefficient_changes(fit.calibration, measurements),
                             .held_out_rows = compare_with_predictions(measurements, fit.cross_validated_us),
                             .built_in_errors = summarize(fit.built_in_us),
                             .held_out_row_errors = summarize(fit.cross_validated_us),
                             .held_out_shape_errors = summarize(fit.held_out_shape_us),
                             .fitted_errors = summarize(fit.fitted_us),
                             .is_cross_validated = fit.is_cross_validated};
    check.require_explained_times(result);
    Calibration& calibration = result.calibration;
    calibration.row_count = result.held_out_rows.size();
    calibration.cross_validated_error_pct = 100 * result.held_out_row_errors.compute_mean_error().value_or(0);
    for (const Measurement& measurement : measurements) calibration.sources.push_back(get_file_name(measurement.path));
    return result;
}

}  // namespace layersim
