#include "sim/scenario/settings.hpp"

#include <algorithm>
#include <cctype>

#include "hardware/gpu_file.hpp"
#include "sim/scenario/quantity.hpp"
#include "sim/support/error.hpp"
#include "sim/support/files.hpp"
#include "sim/support/text.hpp"

namespace layersim {
namespace {

const ScenarioKey* find_key_by_name(std::string_view name) {
    const auto keys = get_scenario_keys();
    const auto found = std::ranges::find_if(keys, [&](const ScenarioKey& key) { return is_same_name(key.name, name); });
    return found == keys.end() ? nullptr : &*found;
}

bool is_toggle(std::string_view name) {
    const ScenarioKey* key = find_key_by_name(name);
    return key != nullptr && key->kind == ScenarioKey::Kind::toggle;
}

bool is_sweep_value(const ScenarioKey& key, std::string_view value) {
    using Kind = ScenarioKey::Kind;
    if (key.kind == Kind::count && value.contains("..")) return true;
    if (!value.contains(',') || key.kind == Kind::repeated || key.name == "input") return false;
    return key.kind != Kind::path || !file_exists(std::string(value));
}

void add_gpu_override(Scenario& scenario, const Setting& setting) {
    const std::string_view name = std::string_view(setting.key).substr(kGpuKeyPrefix.size());
    const auto index = find_name(name, get_gpu_keys());
    if (!index) throw UsageError("{}", format_unknown_name("GPU key", name, get_gpu_keys()));
    std::string_view number_text = trim_whitespace(setting.value);
    const bool scale = number_text.ends_with('x') || number_text.ends_with('X');
    if (scale) number_text.remove_suffix(1);
    const GpuOverride change{std::string(get_gpu_keys()[*index]), parse_nonnegative_number(setting.key, number_text),
                             scale};
    std::erase_if(scenario.gpu_overrides, [&](const GpuOverride& existing) { return existing.key == change.key; });
    scenario.gpu_overrides.push_back(change);
}

std::string quote_for_shell(std::string_view word) {
    const auto is_shell_safe = [](unsigned char character) {
        return std::isalnum(character) != 0 || std::string_view("-_./:=@,+").contains(static_cast<char>(character));
    };
    if (std::ranges::all_of(word, is_shell_safe)) return std::string(word);
    std::string quoted = "'";
    for (const char character : word) quoted += character == '\'' ? std::string(R"('\'')") : std::string(1, character);
    return quoted + "'";
}

}  // namespace

const ScenarioKey* find_scenario_key(std::string_view name) {
    if (const ScenarioKey* key = find_key_by_name(name)) return key;
    if (to_lower(name).starts_with(kGpuKeyPrefix)) return nullptr;
    if (find_name(name, get_gpu_keys())) throw UsageError("unknown key '{0}'; did you mean 'gpu.{0}'?", name);
    throw UsageError("{}", format_unknown_name("key", name, make_name_views(get_scenario_keys(), &ScenarioKey::name)));
}

void apply_setting(Scenario& scenario, const Setting& setting) {
    const ScenarioKey* key = find_scenario_key(setting.key);
    const std::string_view value = trim_whitespace(setting.value);
    if (value.empty()) throw UsageError("{} needs a value", make_excerpt(setting.key));
    if (key != nullptr && is_sweep_value(*key, value)) {
        throw UsageError("{} takes one value, not '{}'; sim sweep takes lists and ranges", key->name,
                         make_excerpt(value));
    }
    if (key != nullptr) {
        key->set(scenario, key->name, value);
    } else {
        add_gpu_override(scenario, setting);
    }
}

Scenario apply_settings(Scenario scenario, std::span<const Setting> settings) {
    for (const Setting& setting : settings) apply_setting(scenario, setting);
    return scenario;
}

std::vector<Setting> parse_settings(std::string_view text) {
    std::vector<Setting> settings;
    for (std::string_view item : split_string(text, ",")) {
        if (item.starts_with("--")) item.remove_prefix(2);
        if (const auto equals = item.find('='); equals != std::string_view::npos) {
            settings.push_back({std::string(trim_whitespace(item.substr(0, equals))),
                                std::string(trim_whitespace(item.substr(equals + 1)))});
        } else if (is_toggle(item)) {
            settings.push_back({std::string(item), "on"});
        } else if (!settings.empty() && is_same_name(settings.back().key, "conv-algo") && item.contains(':')) {
            settings.push_back({"conv-algo", std::string(item)});
        } else {
            throw UsageError(
                "'{}' in the change '{}' is not KEY=VALUE; for several values, repeat --change or use sim sweep",
                make_excerpt(item), make_excerpt(text));
        }
    }
    return settings;
}

std::string format_settings(std::span<const Setting> settings) {
    std::string text;
    for (const auto& [key, value] : settings) {
        if (!text.empty()) text += ',';
        text += is_toggle(key) && value == "on" ? key : format_text("{}={}", key, value);
    }
    return text;
}

std::vector<Setting> get_settings(const Scenario& scenario) {
    std::vector<Setting> settings;
    for (const ScenarioKey& key : get_scenario_keys()) {
        for (std::string& value : key.get(scenario)) settings.push_back({std::string(key.name), std::move(value)});
    }
    for (const auto& [key, value, scale] : scenario.gpu_overrides) {
        settings.push_back({format_text("{}{}", kGpuKeyPrefix, key), format_text("{}{}", value, scale ? "x" : "")});
    }
    return settings;
}

std::string format_predict_command(const Scenario& scenario) {
    std::string line = "sim predict";
    for (const auto& [key, value] : get_settings(scenario)) {
        line += " --" + key;
        if (!is_toggle(key) || value != "on") line += ' ' + quote_for_shell(value);
    }
    return line;
}

}  // namespace layersim
