#include "calibration/fit/fit.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <tuple>

#include "calibration/fit/problem.hpp"
#include "calibration/measurements/measured_device.hpp"

namespace layersim {
namespace {

/// The early stages run on a subsample of the rows, which is far cheaper and gets close to the minimum.
struct FitStage {
    std::size_t max_rows_per_device;
    int max_steps;
    FitProblem::FreeVariables free_variables = FitProblem::FreeVariables::all;
};
constexpr std::array kStages{FitStage{150, 10}, FitStage{600, 16}, FitStage{FitProblem::kAllRows, 24},
                             FitStage{200, 12, FitProblem::FreeVariables::host_overheads}};

/// Rows that may fit only host overheads enter the last stage, after the kernel coefficients have converged.
SampleRefs select_stage_samples(const FitStage& stage, const SampleRefs& samples) {
    SampleRefs selected;
    const bool fits_host_only = stage.free_variables == FitProblem::FreeVariables::host_overheads;
    if (fits_host_only && std::ranges::all_of(samples, &Sample::fits_kernels)) return selected;
    std::ranges::copy_if(samples, std::back_inserter(selected), [&](const Sample* sample) {
        return fits_host_only ? sample->timing != Timing::kernel : sample->fits_kernels;
    });
    return selected;
}

bool has_same_device(const Sample& left, const Sample& right) {
    return left.software == right.software && left.host_speed == right.host_speed &&
           get_setup_kind(left) == get_setup_kind(right) && *left.gpu == *right.gpu;
}

}  // namespace

Device ScopeHierarchy::make_device(const Sample& sample, const ScopeFactors& factors) const {
    Device device = make_base_device(sample);
    apply_factors(factors, get_scopes(sample), device);
    return device;
}

ScopeHierarchy make_built_in_hierarchy() {
    return {make_unfitted_sample_device, [](const Sample& sample) {
                return get_built_in_scopes(*sample.gpu, *sample.software, get_setup_kind(sample));
            }};
}

ScopeHierarchy make_user_hierarchy() {
    return {make_user_base_device, [](const Sample& sample) { return get_user_scopes(*sample.gpu, *sample.software); }};
}

SampleRefs make_sample_refs(std::span<const Sample> samples) {
    SampleRefs refs;
    for (const Sample& sample : samples) refs.push_back(&sample);
    return refs;
}

std::vector<std::vector<std::size_t>> group_by_device(const SampleRefs& samples) {
    std::vector<std::vector<std::size_t>> groups;
    // Most samples share their Gpu object, which saves comparing its fields.
    std::map<std::tuple<const Gpu*, const SoftwareStack*, double, SetupKind>, std::size_t> group_indices;
    for (std::size_t index = 0; index < samples.size(); ++index) {
        const Sample& sample = *samples[index];
        const auto [entry, is_new] =
            group_indices.try_emplace({sample.gpu.get(), sample.software, sample.host_speed, get_setup_kind(sample)});
        if (is_new) {
            const auto found = std::ranges::find_if(
                groups, [&](const auto& group) { return has_same_device(*samples[group.front()], sample); });
            entry->second = static_cast<std::size_t>(found - groups.begin());
            if (found == groups.end()) groups.emplace_back();
        }
        groups[entry->second].push_back(index);
    }
    return groups;
}

ScopeFactors fit_factors(const SampleRefs& samples, const ScopeHierarchy& hierarchy, const Progress& progress) {
    ScopeFactors factors;
    for (std::size_t index = 0; index < kStages.size(); ++index) {
        const FitStage& stage = kStages[index];
        const SampleRefs selected = select_stage_samples(stage, samples);
        if (selected.empty()) continue;
        FitProblem problem(selected, hierarchy, factors, stage.max_rows_per_device);
        for (int step = 1; step <= stage.max_steps && problem.take_step(stage.free_variables); ++step) {
            const double completed_stages = static_cast<double>(index) + 1.0 * step / stage.max_steps;
            if (progress) progress("fitting", completed_stages / kStages.size());
        }
        factors = problem.get_factors();
    }
    if (progress) progress("fitting", 1);
    return factors;
}

std::vector<double> predict_samples_us(const SampleRefs& samples, const ScopeHierarchy& hierarchy,
                                       const ScopeFactors& factors) {
    std::vector<double> predictions_us(samples.size());
    const auto groups = group_by_device(samples);
    parallel_for(groups.size(), [&](std::size_t group, std::size_t) {
        const Device device = hierarchy.make_device(*samples[groups[group].front()], factors);
        for (const std::size_t index : groups[group])
            predictions_us[index] = predict_sample_us(*samples[index], device);
    });
    return predictions_us;
}

double compute_mean_error_pct(const SampleRefs& samples, std::span<const double> predictions_us) {
    double error_sum = 0;
    double total_weight = 0;
    for (std::size_t index = 0; index < samples.size(); ++index) {
        const Sample& sample = *samples[index];
        if (sample.measured_us <= 0) continue;
        error_sum += sample.weight * std::abs(predictions_us[index] / sample.measured_us - 1);
        total_weight += sample.weight;
    }
    return total_weight > 0 ? 100 * error_sum / total_weight : 0;
}

}  // namespace layersim
