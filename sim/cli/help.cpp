#include "sim/cli/help.hpp"

#include "sim/support/format.hpp"

namespace layersim {
namespace {

Field make_help_entry(std::string term, std::string description) {
    return {.label = std::move(term), .value = {}, .remark = std::move(description)};
}

FieldGroup make_flag_section(std::string heading, const std::vector<Flag>& flags) {
    FieldGroup section{.heading = std::move(heading)};
    for (const Flag& flag : flags) {
        if (flag.help.empty()) continue;
        std::string term = flag.short_name != 0 ? format_text("-{}, ", flag.short_name) : "";
        if (flag.form != Flag::Form::positional) term += "--" + flag.name + " ";
        term += flag.form == Flag::Form::optional_value ? format_text("[{}]", flag.placeholder) : flag.placeholder;
        const bool lists_choices = flag.choices != nullptr && flag.form != Flag::Form::optional_value;
        section.fields.push_back(make_help_entry(
            term, format_text("{}{}", flag.help, lists_choices ? ". One of: " + join_strings(flag.choices()) : "")));
    }
    return section;
}

std::string format_example(const Command& command, std::string_view flags) {
    return format_text("sim {} {}", command.name, flags);
}

}  // namespace

std::string render_program_help(const TextStyle& style) {
    FieldGroup summaries{.heading = "Commands"};
    Paragraphs examples{.heading = "Examples"};
    for (const Command& command : get_commands()) {
        summaries.fields.push_back(make_help_entry(std::string(command.name), std::string(command.summary)));
        examples.commands.push_back(format_example(command, command.examples.front()));
    }
    summaries.fields.push_back(make_help_entry("completion", "Print the completion script for bash, zsh or fish"));
    const Paragraphs footer{
        .lines = {"sim COMMAND --help shows a command's flags, and sim --version the version.",
                  "The exit status is 0 for success, 1 for input that cannot be used, and 2 for wrong usage."}};
    return render_text({.title = "Layersim predicts how long a neural network takes on a GPU, layer by layer, and why.",
                        .sections = {Paragraphs{"Usage", {"sim COMMAND [flags]"}}, summaries, examples, footer}},
                       style);
}

std::string render_command_help(const Command& command, const TextStyle& style) {
    Report help{.title = std::string(command.summary)};
    Paragraphs examples{.heading = "Examples"};
    for (const std::string_view flags : command.examples) examples.commands.push_back(format_example(command, flags));
    help.add(Paragraphs{"Usage", {format_example(command, command.usage)}})
        .add(examples)
        .add(make_flag_section("Options", command.options));
    if (command.takes_scenario) {
        FieldGroup scenario = make_flag_section("Scenario", get_scenario_flags());
        scenario.fields.push_back(make_help_entry(
            "--gpu.KEY VALUE", "Set a key of the GPU's file, or scale it, as in --gpu.dram_gb_per_s 2x"));
        help.add(scenario);
    }
    return render_text(help.add(make_flag_section("Output", get_output_flags())), style);
}

}  // namespace layersim
