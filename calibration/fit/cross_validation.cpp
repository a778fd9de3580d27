#include "calibration/fit/cross_validation.hpp"

#include <algorithm>
#include <random>

#include "calibration/fit/problem.hpp"

namespace layersim {
namespace {

/// Predicts the samples that satisfy `is_held_out`, and stores each at its own index of `predictions_us`.
template <class Predicate>
void predict_held_out(const SampleRefs& samples, const Predicate& is_held_out, const ScopeHierarchy& hierarchy,
                      const ScopeFactors& factors, std::vector<double>& predictions_us) {
    SampleRefs held_out;
    std::ranges::copy_if(samples, std::back_inserter(held_out), is_held_out);
    const std::vector<double> times_us = predict_samples_us(held_out, hierarchy, factors);
    auto time_us = times_us.begin();
    for (std::size_t index = 0; index < samples.size(); ++index) {
        if (is_held_out(samples[index])) predictions_us[index] = *time_us++;
    }
}

}  // namespace

std::map<std::uint64_t, std::size_t> assign_folds(const SampleRefs& samples, std::size_t fold_count) {
    std::map<std::uint64_t, std::size_t> folds;
    SampleRefs representatives;
    for (const Sample* sample : samples) {
        if (folds.try_emplace(sample->group).second) representatives.push_back(sample);
    }
    std::mt19937 random(1);
    std::ranges::shuffle(representatives, random);
    std::ranges::stable_sort(representatives, {}, &Sample::workload);
    for (std::size_t index = 0; index < representatives.size(); ++index) {
        folds[representatives[index]->group] = index % fold_count;
    }
    return folds;
}

std::vector<double> cross_validate_groups(const SampleRefs& samples, const ScopeHierarchy& hierarchy,
                                          std::size_t fold_count, const Progress& progress) {
    const auto folds = assign_folds(samples, fold_count);
    fold_count = std::min(fold_count, folds.size());
    std::vector<double> predictions_us(samples.size());
    for (std::size_t fold = 0; fold < fold_count; ++fold) {
        const auto is_held_out = [&](const Sample* sample) { return folds.at(sample->group) == fold; };
        SampleRefs training;
        std::ranges::remove_copy_if(samples, std::back_inserter(training), is_held_out);
        const ScopeFactors factors = fit_factors(training, hierarchy, [&](std::string_view, double done_fraction) {
            const double completed_folds = static_cast<double>(fold) + done_fraction;
            if (progress) progress("cross-validating", completed_folds / static_cast<double>(fold_count));
        });
        predict_held_out(samples, is_held_out, hierarchy, factors, predictions_us);
    }
    return predictions_us;
}

std::vector<double> cross_validate_gpus(const SampleRefs& samples, const ScopeHierarchy& hierarchy,
                                        const ScopeFactors& factors, const Progress& progress) {
    constexpr std::string_view kStage = "holding out GPUs";
    std::vector<std::string> gpu_ids;
    for (const Sample* sample : samples) {
        if (!std::ranges::contains(gpu_ids, sample->gpu->id)) gpu_ids.push_back(sample->gpu->id);
    }
    const FitProblem problem(samples, hierarchy, factors, FitProblem::kAllRows);
    std::vector<double> predictions_us(samples.size());
    parallel_for(gpu_ids.size(), [&](std::size_t index, std::size_t worker) {
        if (progress && worker == 0) progress(kStage, static_cast<double>(index) / static_cast<double>(gpu_ids.size()));
        const auto is_held_out = [&](const Sample* sample) { return sample->gpu->id == gpu_ids[index]; };
        predict_held_out(samples, is_held_out, hierarchy, problem.refit_without_gpu(gpu_ids[index]), predictions_us);
    });
    if (progress) progress(kStage, 1);
    return predictions_us;
}

CrossValidation fit_and_cross_validate(SampleRefs samples, const ScopeHierarchy& hierarchy,
                                       const CrossValidationOptions& options, const Progress& progress) {
    CrossValidation result{.samples = std::move(samples)};
    result.factors = fit_factors(result.samples, hierarchy, progress);
    result.fitted_us = predict_samples_us(result.samples, hierarchy, result.factors);
    if (options.fold_count > 1) {
        result.held_out_shape_us = cross_validate_groups(result.samples, hierarchy, options.fold_count, progress);
    }
    if (options.hold_out_gpus) {
        result.held_out_gpu_us = cross_validate_gpus(result.samples, hierarchy, result.factors, progress);
    }
    return result;
}

}  // namespace layersim
