#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "sim/report/report.hpp"
#include "sim/scenario/settings.hpp"
#include "sim/support/parallel.hpp"

// The command line as data. Parsing, help and completion all read it.

namespace layersim {

struct Flag {
    enum class Form : std::uint8_t {
        value,           ///< --name VALUE
        optional_value,  ///< --name or --name VALUE; bare, it is "on".
        bare,            ///< --name
        positional,
    };

    std::string name;
    std::string_view placeholder{};
    std::string_view help{};  ///< A flag without help is left out of --help.
    Form form = Form::value;
    Names (*choices)() = nullptr;
    char short_name = 0;  ///< Its short name.
};

/// What the user typed after the command's name, in order.
struct Arguments {
    std::vector<Setting> scenario_settings;
    std::vector<Setting> options;

    [[nodiscard]] Scenario make_scenario() const { return apply_settings({}, scenario_settings); }
    [[nodiscard]] std::vector<std::string> get_all(std::string_view name) const;
    /// Empty where the option was not given.
    [[nodiscard]] std::string get_last(std::string_view name) const;
};

struct Command {
    std::string_view name;
    std::string_view summary;
    std::string_view usage;
    std::vector<std::string_view> examples;
    std::vector<Flag> options;
    Report (*run)(const Arguments& arguments, const Progress& progress) = nullptr;
    bool takes_scenario = true;
};

const std::vector<Command>& get_commands();
/// Throws a UsageError that gives the nearest name.
const Command& find_command(std::string_view name);

std::vector<Flag> get_scenario_flags();
std::vector<Flag> get_output_flags();
/// Its own options, the scenario's flags if it takes them, and the flags for output.
std::vector<Flag> get_all_flags(const Command& command);

/// The one place that uses CLI11. Throws a UsageError.
Arguments parse_arguments(const Command& command, std::span<const std::string> args);

}  // namespace layersim
