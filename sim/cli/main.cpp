#include <algorithm>
#include <exception>
#include <new>

#include "sim/cli/completion.hpp"
#include "sim/cli/help.hpp"
#include "sim/cli/output.hpp"
#include "sim/commands/output_paths.hpp"
#include "sim/support/error.hpp"

namespace layersim {
namespace {

constexpr int kInputErrorStatus = 1;
constexpr int kUsageErrorStatus = 2;

Report run_with_progress(const Command& command, const Arguments& arguments) {
    ProgressBar bar;
    return command.run(arguments,
                       [&](std::string_view stage, double done_fraction) { bar.show(stage, done_fraction); });
}

void check_paths(const Arguments& arguments) {
    std::vector<Setting> outputs;
    for (const char* name : {"html", "trace", "save-net", "output"})
        outputs.push_back({name, arguments.get_last(name)});
    std::vector<Setting> inputs = arguments.scenario_settings;
    for (const Setting& option : arguments.options) {
        if (!std::ranges::contains(outputs, option.key, &Setting::key)) inputs.push_back(option);
    }
    check_output_paths(outputs, inputs);
}

void run_command_line(std::span<const std::string> args) {
    if (args.empty()) {
        throw UsageError("name a command, as in: sim predict --net densenet121 --gpu v100; sim --help lists them");
    }
    const std::string& first = args.front();
    const auto rest = args.subspan(1);
    if (first == "--version" || first == "-V") return print_result("Layersim " LAYERSIM_VERSION "\n");
    if (first == "completion") return print_result(run_completion(rest));
    if (first == "--help" || first == "-h" || first == "help") {
        return print_result(rest.empty() ? render_program_help(Output().style())
                                         : render_command_help(find_command(rest.front()), Output().style()));
    }
    if (first.starts_with('-')) {
        throw UsageError("the command comes first, as in: sim predict --net densenet121 --gpu v100");
    }

    const Command& command = find_command(first);
    const Arguments arguments = parse_arguments(command, rest);
    const Output output(arguments);
    if (!arguments.get_all("help").empty()) return print_result(render_command_help(command, output.style()));
    check_paths(arguments);
    output.emit(run_with_progress(command, arguments));
}

int run_main(std::span<char*> args) {
    try {
        run_command_line(std::vector<std::string>(args.begin(), args.end()));
        return 0;
    } catch (const UsageError& error) {
        print_message("error", error.what());
        return kUsageErrorStatus;
    } catch (const InputError& error) {
        print_message("error", error.what());
    } catch (const std::bad_alloc&) {
        print_message("error", "out of memory");
    } catch (const std::exception& error) {
        print_message("internal error", error.what());
    }
    return kInputErrorStatus;
}

}  // namespace
}  // namespace layersim

int main(int argc, char** argv) { return layersim::run_main({argv + 1, argv + argc}); }
