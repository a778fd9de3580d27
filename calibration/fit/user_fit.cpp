#include "calibration/fit/user_fit.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "calibration/fit/cross_validation.hpp"
#include "calibration/measurements/measured_device.hpp"

namespace layersim {
namespace {

constexpr std::size_t kUserFoldCount = 5;
/// A mean gain under 0.2% of a time is rounding error.
constexpr double kMinRelativeGain = 0.002;
/// In standard errors: what held-out rows must gain, and what held-out shapes may lose.
constexpr double kMinRowScore = 1;
constexpr double kMinShapeScore = -2;
/// A few long layers can hide a gain from that test, and still show it in the total.
constexpr double kMinBiasReduction = 0.015;
/// With fewer rows, each may be the only one that depends on some coefficient.
constexpr std::size_t kMinCrossValidatedRows = 10;
/// In log error. The built-in model is within this of most measurements, so a larger correction is not noise.
constexpr double kMinSingleRowCorrection = 0.1;

double compute_log_error(const Sample& sample, double predicted_us) {
    return std::abs(std::log((predicted_us + sample.resolution_us) / (sample.measured_us + sample.resolution_us)));
}

/// How far held-out errors fell, in standard errors. Samples of one group count as one observation.
double compute_gain_score(const SampleRefs& samples, std::span<const double> before_us,
                          std::span<const double> after_us) {
    std::map<std::uint64_t, double> gains;
    double weight = 0;
    for (std::size_t i = 0; i < samples.size(); ++i) {
        const Sample& sample = *samples[i];
        if (sample.measured_us <= 0) continue;
        gains[sample.group] +=
            sample.weight * (compute_log_error(sample, before_us[i]) - compute_log_error(sample, after_us[i]));
        weight += sample.weight;
    }
    double sum = 0;
    double sum_of_squares = 0;
    for (const auto& [group, gain] : gains) {
        sum += gain;
        sum_of_squares += gain * gain;
    }
    return std::abs(sum) > kMinRelativeGain * weight ? sum / std::sqrt(sum_of_squares) : 0;
}

/// How far the sum of the predictions is from that of the measurements, as a fraction.
double compute_bias(const SampleRefs& samples, std::span<const double> predictions_us) {
    double measured_us = 0;
    for (const Sample* sample : samples) measured_us += sample->measured_us;
    return std::abs(std::accumulate(predictions_us.begin(), predictions_us.end(), 0.0) / measured_us - 1);
}

bool is_supported(const SampleRefs& by_shape, const SampleRefs& by_row, const UserFit& fit) {
    const double row_score = compute_gain_score(by_row, fit.built_in_us, fit.cross_validated_us);
    const double bias_reduction = compute_bias(by_row, fit.built_in_us) - compute_bias(by_row, fit.cross_validated_us);
    return (row_score > kMinRowScore || (row_score >= 0 && bias_reduction > kMinBiasReduction)) &&
           compute_gain_score(by_shape, fit.built_in_us, fit.held_out_shape_us) > kMinShapeScore;
}

/// Whether one row may be trusted without others that confirm it. A timed network is a mean over many steps, while a
/// layer of a profile may be an outlier.
bool may_trust_single_rows(const SampleRefs& by_row, const UserFit& fit) {
    const auto is_end_to_end = [](const Sample* sample) { return get_setup_kind(*sample) == SetupKind::end_to_end; };
    return (by_row.size() < kMinCrossValidatedRows || std::ranges::any_of(by_row, is_end_to_end)) &&
           compute_gain_score(by_row, fit.built_in_us, fit.cross_validated_us) > kMinShapeScore;
}

bool corrects_large_error(const SampleRefs& samples, const UserFit& fit) {
    const bool has_few_rows = samples.size() < kMinCrossValidatedRows;
    for (std::size_t index = 0; index < samples.size(); ++index) {
        const Sample& sample = *samples[index];
        if (sample.measured_us <= 0 || (!has_few_rows && get_setup_kind(sample) != SetupKind::end_to_end)) continue;
        const double correction =
            compute_log_error(sample, fit.built_in_us[index]) - compute_log_error(sample, fit.fitted_us[index]);
        if (correction > kMinSingleRowCorrection) return true;
    }
    return false;
}

/// The samples, each in a group of its own.
std::vector<Sample> assign_unique_groups(std::span<const Sample> samples) {
    std::vector<Sample> rows(samples.begin(), samples.end());
    for (std::size_t i = 0; i < rows.size(); ++i) rows[i].group = i;
    return rows;
}

Progress label_progress(const Progress& progress, std::string_view stage) {
    if (!progress) return {};
    return [&progress, stage](std::string_view /*inner*/, double done_fraction) { progress(stage, done_fraction); };
}

}  // namespace

UserFit fit_user_calibration(std::span<const Sample> samples, std::span<const Sample> totals,
                             const Progress& progress) {
    const SampleRefs refs = make_sample_refs(samples);
    const std::vector<Sample> rows = assign_unique_groups(samples);
    const SampleRefs row_refs = make_sample_refs(rows);
    const ScopeHierarchy hierarchy = make_user_hierarchy();
    UserFit result{.calibration = {.row_count = samples.size()},
                   .built_in_us = predict_samples_us(refs, hierarchy, {}),
                   .cross_validated_us = cross_validate_groups(row_refs, hierarchy, kUserFoldCount,
                                                               label_progress(progress, "holding out rows")),
                   .held_out_shape_us = cross_validate_groups(refs, hierarchy, kUserFoldCount,
                                                              label_progress(progress, "holding out shapes"))};
    Calibration& calibration = result.calibration;
    for (const Sample& sample : samples) {
        if (std::ranges::count(calibration.gpus, sample.gpu->id) == 0) calibration.gpus.push_back(sample.gpu->id);
    }
    if (!samples.empty()) calibration.framework = samples.front().software->release();

    const bool is_confirmed = is_supported(refs, row_refs, result);
    if (is_confirmed || may_trust_single_rows(row_refs, result)) {
        SampleRefs all = refs;
        all.append_range(make_sample_refs(totals));
        calibration.factors = fit_factors(all, hierarchy, progress);
        result.fitted_us = predict_samples_us(refs, hierarchy, calibration.factors);
    }
    if (!is_confirmed && (calibration.factors.empty() || !corrects_large_error(refs, result))) {
        calibration.factors.clear();
        result.fitted_us = result.cross_validated_us = result.held_out_shape_us = result.built_in_us;
    }
    result.is_cross_validated = calibration.factors.empty() || (is_confirmed && refs.size() >= kMinCrossValidatedRows);
    calibration.cross_validated_error_pct = compute_mean_error_pct(refs, result.cross_validated_us);
    return result;
}

}  // namespace layersim
