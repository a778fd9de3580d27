#pragma once

#include <map>
#include <string>
#include <vector>

#include "models/device.hpp"

// A coefficient's value on a device is its prior times one factor from each scope that contains the device.

namespace layersim {

/// Factors on coefficients, by coefficient index.
using Factors = std::map<std::size_t, double>;
/// Factors by scope name, such as "all", "architecture volta" or "gpu t4".
using ScopeFactors = std::map<std::string, Factors>;

struct FitScope {
    std::string name;
    /// The standard deviation of a coefficient's log factor in this scope. 0 keeps the coefficient out of it.
    double (*get_prior_std_dev)(const CoefficientSpec&);
};

/// Which measurements fit the narrowest scope, that of one software release on one GPU.
enum class SetupKind : std::uint8_t {
    end_to_end,  ///< Wall times of whole networks. Predictions are in this scope.
    benchmark,   ///< One machine's operator tables and profiles. No network prediction is in this scope.
};

std::string format_gpu_scope(const Gpu& gpu);
std::string format_framework_scope(const SoftwareStack& software);
std::string format_setup_scope(const Gpu& gpu, const SoftwareStack& software, SetupKind kind = SetupKind::end_to_end);

/// From all GPUs down to this GPU under this release.
std::vector<FitScope> get_built_in_scopes(const Gpu& gpu, const SoftwareStack& software, SetupKind kind);
/// Kernel coefficients by GPU, host overheads by framework, and timer terms by both.
std::vector<FitScope> get_user_scopes(const Gpu& gpu, const SoftwareStack& software);

/// Multiplies the device's coefficients by each scope's factors, and clamps them to their physical ranges.
void apply_factors(const ScopeFactors& factors, const std::vector<FitScope>& scopes, Device& device);

std::map<std::string_view, double> sort_factors_by_name(const Factors& factors);

}  // namespace layersim
