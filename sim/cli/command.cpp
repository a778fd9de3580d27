#include "sim/cli/command.hpp"

#include "hardware/gpu_file.hpp"
#include "sim/scenario/quantity.hpp"

namespace layersim {

std::vector<std::string> Arguments::get_all(std::string_view name) const {
    std::vector<std::string> values;
    for (const Setting& option : options) {
        if (option.key == name) values.push_back(option.value);
    }
    return values;
}

std::string Arguments::get_last(std::string_view name) const {
    const auto values = get_all(name);
    return values.empty() ? "" : values.back();
}

const Command& find_command(std::string_view name) {
    return get_commands()[parse_choice("command", name, make_name_views(get_commands(), &Command::name))];
}

std::vector<Flag> get_scenario_flags() {
    std::vector<Flag> flags;
    for (const ScenarioKey& key : get_scenario_keys()) {
        const auto form = key.kind == ScenarioKey::Kind::toggle ? Flag::Form::optional_value : Flag::Form::value;
        flags.push_back({std::string(key.name), key.placeholder, key.help, form, key.choices});
    }
    for (const std::string_view key : get_gpu_keys()) flags.push_back({std::string(kGpuKeyPrefix).append(key)});
    return flags;
}

std::vector<Flag> get_all_flags(const Command& command) {
    std::vector<Flag> flags = command.options;
    const auto add = [&](const std::vector<Flag>& more) { flags.insert(flags.end(), more.begin(), more.end()); };
    if (command.takes_scenario) add(get_scenario_flags());
    add(get_output_flags());
    return flags;
}

}  // namespace layersim
