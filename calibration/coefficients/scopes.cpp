#include "calibration/coefficients/scopes.hpp"

#include <algorithm>

#include "sim/support/format.hpp"

namespace layersim {
namespace {

// Within one SM design, architectures and compute capabilities differ less than the designs do.
constexpr double kNestedStdDevRatio = 0.5;
// A user's machine differs from the measured ones by its clocks, its libraries and, far more, its CPU.
constexpr double kUserKernelStdDev = 0.2;
constexpr double kUserHostStdDev = 0.7;

template <double PriorStdDev::* Level>
double get_std_dev(const CoefficientSpec& spec) {
    return spec.prior_std_dev.*Level;
}

double get_nested_std_dev(const CoefficientSpec& spec) { return kNestedStdDevRatio * spec.prior_std_dev.architecture; }

template <CoefficientRole Role>
double get_user_std_dev(const CoefficientSpec& spec) {
    if (spec.role != Role) return 0;
    // A prior that is wide even between GPUs, as on a device of unknown speed, stays as wide for the user.
    return std::max(Role == CoefficientRole::kernel ? kUserKernelStdDev : kUserHostStdDev, spec.prior_std_dev.gpu);
}

}  // namespace

std::string format_gpu_scope(const Gpu& gpu) { return "gpu " + gpu.id; }

std::string format_framework_scope(const SoftwareStack& software) { return format_text("framework {}", software.name); }

std::string format_setup_scope(const Gpu& gpu, const SoftwareStack& software, SetupKind kind) {
    return format_text("{} {} {}", kind == SetupKind::benchmark ? "benchmark" : "setup", gpu.id,
                       software.fitted_release());
}

std::vector<FitScope> get_built_in_scopes(const Gpu& gpu, const SoftwareStack& software, SetupKind kind) {
    std::vector<FitScope> scopes{
        {"all", get_std_dev<&PriorStdDev::all>},
        {"design " + gpu.features->sm_design, get_std_dev<&PriorStdDev::architecture>},
        {"architecture " + to_lower(gpu.architecture), get_nested_std_dev},
        {format_gpu_scope(gpu), get_std_dev<&PriorStdDev::gpu>},
        {format_text("library {}", software.libraries.cudnn.major), get_std_dev<&PriorStdDev::library>},
        {format_framework_scope(software), get_std_dev<&PriorStdDev::framework>},
        {"release " + software.fitted_release(), get_std_dev<&PriorStdDev::release>},
        {format_setup_scope(gpu, software, kind), get_std_dev<&PriorStdDev::setup>}};
    if (gpu.vendor == Vendor::nvidia) {
        scopes.push_back({format_text("capability {:.1f}", gpu.compute_capability), get_nested_std_dev});
    }
    return scopes;
}

std::vector<FitScope> get_user_scopes(const Gpu& gpu, const SoftwareStack& software) {
    return {{format_gpu_scope(gpu), get_user_std_dev<CoefficientRole::kernel>},
            {format_framework_scope(software), get_user_std_dev<CoefficientRole::host>},
            {format_setup_scope(gpu, software), get_user_std_dev<CoefficientRole::harness>}};
}

void apply_factors(const ScopeFactors& factors, const std::vector<FitScope>& scopes, Device& device) {
    for (const FitScope& scope : scopes) {
        const auto found = factors.find(scope.name);
        if (found == factors.end()) continue;
        for (const auto& [index, factor] : found->second) device.values[index] *= factor;
    }
    const auto specs = get_coefficient_specs();
    for (std::size_t index = 0; index < specs.size(); ++index) {
        device.values[index] = std::clamp(device.values[index], specs[index].low, specs[index].high);
    }
}

std::map<std::string_view, double> sort_factors_by_name(const Factors& factors) {
    std::map<std::string_view, double> sorted;
    for (const auto& [index, factor] : factors) sorted[get_coefficient_specs()[index].name] = factor;
    return sorted;
}

}  // namespace layersim
