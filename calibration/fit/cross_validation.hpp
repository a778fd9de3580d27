#pragma once

#include <map>

#include "calibration/fit/fit.hpp"

namespace layersim {

/// The fold of each `Sample::group`, by a shuffle with a fixed seed that is stratified by workload.
std::map<std::uint64_t, std::size_t> assign_folds(const SampleRefs& samples, std::size_t fold_count);

/// Predicts each sample by a fit that starts from the base device and has no sample of its fold.
std::vector<double> cross_validate_groups(const SampleRefs& samples, const ScopeHierarchy& hierarchy,
                                          std::size_t fold_count, const Progress& progress = {});

/// Predicts each sample without the data of its GPU. Starting from `factors`, the fit to all samples, one Newton step
/// minimizes the quadratic model of the other GPUs' loss.
std::vector<double> cross_validate_gpus(const SampleRefs& samples, const ScopeHierarchy& hierarchy,
                                        const ScopeFactors& factors, const Progress& progress = {});

struct CrossValidationOptions {
    std::size_t fold_count = 0;  ///< Under 2, no group is held out.
    bool hold_out_gpus = false;
};

/// A fit and its predictions, one for each sample. Held-out ones are empty unless the options ask for them.
struct CrossValidation {
    SampleRefs samples;
    ScopeFactors factors;
    std::vector<double> fitted_us;
    std::vector<double> held_out_shape_us;
    std::vector<double> held_out_gpu_us;
};

CrossValidation fit_and_cross_validate(SampleRefs samples, const ScopeHierarchy& hierarchy,
                                       const CrossValidationOptions& options, const Progress& progress = {});

}  // namespace layersim
