#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include <algorithm>

#include "sim/cli/command.hpp"
#include "sim/support/error.hpp"

namespace layersim {
namespace {

using Form = Flag::Form;

void add_flag(CLI::App& app, const Flag& flag, std::vector<Setting>& settings) {
    const auto record = [&settings, name = flag.name, form = flag.form](const CLI::results_t& values) {
        for (const std::string& value : values) {
            if (form == Form::value && value.empty()) throw UsageError("--{} needs a value", name);
            if (form == Form::bare && !value.empty()) throw UsageError("--{} takes no value", name);
            settings.push_back({name, form == Form::optional_value && value.empty() ? "on" : value});
        }
        return true;
    };
    std::string names = flag.form == Form::positional ? flag.name : "--" + flag.name;
    if (flag.short_name != 0) names += format_text(",-{}", flag.short_name);
    CLI::Option* option = app.add_option(names, record)->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
    if (flag.form == Form::positional) {
        option->expected(0, CLI::detail::expected_max_vector_size)->allow_extra_args();
    } else {
        option->expected(flag.form == Form::value ? 1 : 0, flag.form == Form::bare ? 0 : 1)->trigger_on_parse();
    }
}

[[noreturn]] void reject_argument(const Command& command, const std::string& argument) {
    if (!argument.starts_with('-')) {
        throw UsageError("'{}' follows no flag; the usage is: sim {} {}", make_excerpt(argument), command.name,
                         command.usage);
    }
    std::vector<std::string> names;
    for (const Flag& flag : get_all_flags(command)) {
        if (flag.form != Form::positional) names.push_back("--" + flag.name);
    }
    const std::string name = argument.substr(0, argument.find('='));
    throw UsageError("sim {} has no flag '{}'; did you mean '{}'?", command.name, make_excerpt(name),
                     find_nearest_name(name, make_name_views(names)));
}

}  // namespace

Arguments parse_arguments(const Command& command, std::span<const std::string> args) {
    Arguments arguments;
    CLI::App app;
    app.set_help_flag();
    app.allow_extras();
    for (const Flag& flag : command.options) add_flag(app, flag, arguments.options);
    for (const Flag& flag : get_output_flags()) add_flag(app, flag, arguments.options);
    if (command.takes_scenario) {
        // CLI11 compares each new option with all earlier ones, so only the flags that occur are added.
        for (const Flag& flag : get_scenario_flags()) {
            const auto names_flag = [&](const std::string& argument) { return argument.contains(flag.name); };
            if (std::ranges::any_of(args, names_flag)) add_flag(app, flag, arguments.scenario_settings);
        }
    }
    try {
        app.parse(std::vector<std::string>(args.rbegin(), args.rend()));
    } catch (const CLI::ArgumentMismatch&) {
        throw UsageError("{} needs a value", make_excerpt(args.back()));
    } catch (const CLI::ParseError& error) {
        throw UsageError("{}", error.what());
    }
    for (const std::string& argument : app.remaining()) {
        if (argument != "--") reject_argument(command, argument);
    }
    return arguments;
}

}  // namespace layersim
