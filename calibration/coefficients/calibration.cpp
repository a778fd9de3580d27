#include "calibration/coefficients/calibration.hpp"

#include <algorithm>

#include "calibration/coefficients/built_in_factors.hpp"
#include "sim/support/format.hpp"

namespace layersim {
namespace {

std::string describe_scopes(const Calibration& calibration, const Device& device) {
    const bool has_kernels = calibration.factors.contains(format_gpu_scope(device.gpu));
    const bool has_host = calibration.factors.contains(format_framework_scope(*device.software));
    if (has_kernels && has_host) return "The calibration's kernel coefficients and host overheads apply";
    if (has_kernels) return "The calibration's kernel coefficients apply; host overheads are built in";
    if (has_host) return "Only the calibration's host overheads apply; kernel coefficients are built in";
    return format_text("No part of the calibration applies to {} under {}", device.gpu.id, device.software->name);
}

}  // namespace

bool Calibration::has_measured(const Gpu& gpu) const {
    const auto is_empty = [](const auto& scope) { return scope.second.empty(); };
    return std::ranges::contains(gpus, gpu.id) && !std::ranges::all_of(factors, is_empty);
}

void apply_fitted_factors(SetupKind kind, const Calibration* calibration, Device& device) {
    if (kind == SetupKind::benchmark && calibration != nullptr && calibration->has_measured(device.gpu) &&
        !calibration->is_relative_to_benchmark_machine) {
        apply_user_base_factors(device);
    } else {
        const std::vector<FitScope> scopes = get_built_in_scopes(device.gpu, *device.software, kind);
        apply_factors(load_built_in_factors(scopes), scopes, device);
    }
    if (calibration == nullptr) return;
    apply_factors(calibration->factors, get_user_scopes(device.gpu, *device.software), device);
}

void apply_user_base_factors(Device& device) {
    std::vector<FitScope> scopes = get_built_in_scopes(device.gpu, *device.software, SetupKind::end_to_end);
    scopes.push_back({format_setup_scope(device.gpu, *device.software, SetupKind::benchmark)});
    ScopeFactors factors = load_built_in_factors(scopes);
    std::erase_if(factors[scopes.back().name], [](const auto& factor) {
        return get_coefficient_specs()[factor.first].role != CoefficientRole::harness;
    });
    apply_factors(factors, scopes, device);
}

Device make_fitted_device(Gpu gpu, const SoftwareStack& software, const Calibration* calibration) {
    Device device = make_unfitted_device(std::move(gpu), software);
    apply_fitted_factors(SetupKind::end_to_end, calibration, device);
    return device;
}

const SoftwareStack* find_calibrated_software(const Calibration& calibration, const Gpu& gpu,
                                              std::string_view default_framework) {
    if (calibration.framework.empty() || !calibration.has_measured(gpu)) return nullptr;
    const SoftwareStack& software = find_software_stack(calibration.framework);
    const bool has_host_overheads = calibration.factors.contains(format_framework_scope(software));
    return has_host_overheads || software.name != default_framework ? &software : nullptr;
}

std::string describe_applied_scopes(const Calibration& calibration, const Device& device, bool has_selected_framework) {
    if (calibration.factors.empty()) return "The calibration changes no coefficient.";
    const std::string origin =
        format_text("fitted on {} under {}", join_strings(make_name_views(calibration.gpus)), calibration.framework);
    return format_text("{} ({}).{}", describe_scopes(calibration, device), origin,
                       has_selected_framework ? " That framework is used, unless --framework names another." : "");
}

}  // namespace layersim
