#pragma once

#include <functional>
#include <span>

#include "calibration/coefficients/calibration.hpp"
#include "calibration/measurements/sample.hpp"
#include "sim/support/parallel.hpp"

namespace layersim {

/// For each sample, the coefficients that a fit starts from and is regularized toward, and the scopes that it fits.
struct ScopeHierarchy {
    std::function<Device(const Sample&)> make_base_device;
    std::function<std::vector<FitScope>(const Sample&)> get_scopes;

    [[nodiscard]] Device make_device(const Sample& sample, const ScopeFactors& factors) const;
};

/// The built-in scopes on top of the priors.
ScopeHierarchy make_built_in_hierarchy();
/// A user's scopes on top of the built-in coefficients.
ScopeHierarchy make_user_hierarchy();

using SampleRefs = std::vector<const Sample*>;
SampleRefs make_sample_refs(std::span<const Sample> samples);

/// The indices of the samples that share a device, for each device in order of first appearance.
std::vector<std::vector<std::size_t>> group_by_device(const SampleRefs& samples);

/// Minimizes a robust loss on relative error plus a Gaussian prior on each log factor. The result depends neither on
/// the number of threads nor on the order in which the coefficients were linked.
ScopeFactors fit_factors(const SampleRefs& samples, const ScopeHierarchy& hierarchy, const Progress& progress = {});

std::vector<double> predict_samples_us(const SampleRefs& samples, const ScopeHierarchy& hierarchy,
                                       const ScopeFactors& factors);

/// The weighted mean of |predicted / measured - 1| in percent, over the samples whose time is not 0.
double compute_mean_error_pct(const SampleRefs& samples, std::span<const double> predictions_us);

}  // namespace layersim
