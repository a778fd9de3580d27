#include "sim/scenario/scenario.hpp"

#include <fnmatch.h>

#include "hardware/gpu_file.hpp"
#include "sim/support/text.hpp"

namespace layersim {

bool AlgorithmRule::matches(std::string_view layer_name) const {
    if (pattern.find_first_of("*?") == std::string::npos) return layer_name.contains(pattern);
    return fnmatch(pattern.c_str(), std::string(layer_name).c_str(), 0) == 0;
}

Names get_names(Mode /*mode*/) {
    static constexpr auto kNames = std::to_array<std::string_view>({"inference", "training"});
    return kNames;
}

Names get_names(Optimizer /*optimizer*/) {
    static constexpr auto kNames = std::to_array<std::string_view>({"sgd", "adam", "none"});
    return kNames;
}

Names get_names(AttentionImplementation /*attention*/) {
    static constexpr auto kNames = std::to_array<std::string_view>({"eager", "flash", "sdpa"});
    return kNames;
}

std::string format_precision(Precision precision) {
    return std::string(precision.mixed ? "amp-" : "").append(get_name(precision.type));
}

void apply_gpu_overrides(const Scenario& scenario, Gpu& gpu) {
    for (const auto& [key, value, scale] : scenario.gpu_overrides) override_gpu_key(gpu, key, value, scale);
    if (scenario.gpus_per_node) {
        override_gpu_key(gpu, "gpus_per_node", static_cast<double>(*scenario.gpus_per_node), false);
    }
    if (scenario.network_gbit_per_s) override_gpu_key(gpu, "network_gbit_per_s", *scenario.network_gbit_per_s, false);
}

}  // namespace layersim
