#include "sim/analysis/profiles/roofline.hpp"

#include <algorithm>

#include "hardware/gpu_file.hpp"
#include "sim/analysis/profiles/measurement.hpp"
#include "sim/support/units.hpp"

namespace layersim {
namespace {

bool has_counters(const Profile& profile) {
    const auto has_intensity = [](const auto& item) { return item.counters.arithmetic_intensity().has_value(); };
    return std::ranges::any_of(profile.rows, has_intensity) || std::ranges::any_of(profile.kernels, has_intensity);
}

}  // namespace

std::optional<Roofline> select_roofline(const Profile& profile, const Scenario& scenario,
                                        std::vector<std::string>& notes) {
    std::optional<Gpu> gpu = resolve_profile_gpu(profile, scenario);
    if (!has_counters(profile)) return std::nullopt;
    if (!gpu && profile.format == ProfileFormat::mlmodelscope) {
        gpu = load_gpu("v100");
        notes.emplace_back(
            "The table names no GPU. The roofline is a V100's, as MLModelScope used; --gpu names another.");
    }
    if (!gpu) {
        notes.emplace_back("The GPU is not known, so there is no roofline; add --gpu NAME or --gpu FILE.");
        return std::nullopt;
    }
    const DataType type = scenario.dtype ? scenario.dtype->type : DataType::fp32;
    require_type(*gpu, type);
    return Roofline{gpu->name, get_peak_flops_per_us(*gpu, type) * kUsPerSecond,
                    gpu->dram_bytes_per_us() * kUsPerSecond};
}

}  // namespace layersim
