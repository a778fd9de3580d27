#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "sim/scenario/keys.hpp"

// A scenario as text, in both directions.

namespace layersim {

constexpr std::string_view kGpuKeyPrefix = "gpu.";

struct Setting {
    std::string key{};  ///< A name of `scenario_keys()`, with `-` or `_`, or gpu.KEY.
    std::string value{};

    bool operator==(const Setting&) const = default;
};

/// Null for gpu.KEY. An unknown name is a UsageError that gives the nearest.
const ScenarioKey* find_scenario_key(std::string_view name);

/// Throws a UsageError for a key or value that no scenario can have.
void apply_setting(Scenario& scenario, const Setting& setting);
Scenario apply_settings(Scenario scenario, std::span<const Setting> settings);

/// "gpu=a100,dtype=fp16,fuse", as --change takes it.
std::vector<Setting> parse_settings(std::string_view text);
std::string format_settings(std::span<const Setting> settings);

/// Every key that is not at its default.
std::vector<Setting> get_settings(const Scenario& scenario);

/// "sim predict --net resnet50 --gpu v100", quoted for a shell.
std::string format_predict_command(const Scenario& scenario);

}  // namespace layersim
