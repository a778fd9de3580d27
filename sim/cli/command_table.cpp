#include "sim/cli/command.hpp"
#include "sim/commands/advise.hpp"
#include "sim/commands/list.hpp"
#include "sim/commands/predict.hpp"
#include "sim/commands/profile_commands.hpp"
#include "sim/commands/sweep.hpp"
#include "sim/commands/whatif.hpp"
#include "sim/scenario/quantity.hpp"
#include "sim/support/error.hpp"

namespace layersim {
namespace {

using Form = Flag::Form;

constexpr std::int64_t kMaxThreads = 1024;

Report run_predict(const Arguments& arguments, const Progress& /*progress*/) {
    const PredictOptions options{arguments.get_last("explain"), arguments.get_last("trace"),
                                 arguments.get_last("save-net")};
    const std::string table = arguments.get_last("ops");
    if (table.empty()) return run_predict_command(arguments.make_scenario(), options);
    if (!(options.explain + options.trace_path + options.save_net_path).empty()) {
        throw UsageError("--explain, --trace and --save-net need a network, not --ops");
    }
    return run_predict_operators_command(table, arguments.make_scenario());
}

Report run_whatif(const Arguments& arguments, const Progress& /*progress*/) {
    return run_whatif_command(arguments.make_scenario(), arguments.get_all("change"));
}

Report run_sweep(const Arguments& arguments, const Progress& progress) {
    const std::string threads = arguments.get_last("threads");
    return run_sweep_command(
        {}, {.axes = arguments.scenario_settings,
             .max_latency = arguments.get_last("max-latency"),
             .max_first_token = arguments.get_last("max-first-token"),
             .max_token_latency = arguments.get_last("max-token-latency"),
             .best = arguments.get_last("best"),
             .prices = arguments.get_all("price"),
             .threads = static_cast<std::size_t>(threads.empty() ? 0 : parse_count("threads", threads, kMaxThreads)),
             .progress = progress});
}

Report run_advise(const Arguments& arguments, const Progress& progress) {
    return run_advise_command(arguments.make_scenario(), progress);
}

ProfileOptions make_profile_options(const Arguments& arguments, const Progress& progress) {
    return {arguments.get_all("profiles"), arguments.make_scenario(), progress};
}

Report run_calibrate(const Arguments& arguments, const Progress& progress) {
    return run_calibrate_command(make_profile_options(arguments, progress), arguments.get_last("output"));
}

Report run_validate(const Arguments& arguments, const Progress& progress) {
    return run_validate_command(make_profile_options(arguments, progress));
}

Report run_analyze(const Arguments& arguments, const Progress& progress) {
    return run_analyze_command(make_profile_options(arguments, progress));
}

Report run_list(const Arguments& arguments, const Progress& /*progress*/) {
    if (arguments.get_all("topic").size() != 1)
        throw UsageError("list takes one of: {}", join_strings(get_list_topics()));
    return run_list_command(arguments.get_last("topic"), {.framework = arguments.get_last("framework"),
                                                          .gpu = arguments.get_last("gpu"),
                                                          .calibration = arguments.get_last("calibration")});
}

Command define_predict() {
    return {"predict",
            "The time, memory and bottleneck of every layer",
            "--net NET --gpu GPU [flags]",
            {"--net densenet121 --gpu v100",
             "--net resnet50 --gpu a100 --batch 64 --mode training --dtype amp-fp16 --html report.html",
             "--net resnet50 --gpu t4 --explain layer1.0.conv2",
             "--net llama-3.1-8b --gpu h100 --seq-len 2048 --generate 256", "--ops operators.csv --format csv"},
            {{"explain", "LAYER", "Show one layer's kernels, tiles, waves and bounds, and the rejected algorithms"},
             {"ops", "FILE", "Predict a table of single operators instead of a network"},
             {"trace", "FILE", "Write the predicted timeline, for ui.perfetto.dev"},
             {"save-net", "FILE", "Write the network as a JSON file that --net reads"}},
            run_predict};
}

Command define_whatif() {
    return {"whatif",
            "What a change would gain or lose, and in which layers",
            "--net NET --gpu GPU --change KEY=VALUE[,KEY=VALUE]... [flags]",
            {"--net densenet121 --gpu v100 --change batch=32 --change gpu=a100,dtype=fp16",
             "--net resnet50 --gpu t4 --batch 32 --change conv-algo=winograd --change gpu.dram_gb_per_s=2x"},
            {{"change", "KEY=VALUE",
              "One variant: scenario flags without their dashes, separated by commas. Repeat it for more"}},
            run_whatif};
}

Command define_sweep() {
    return {"sweep",
            "Every combination of lists and ranges of flags, and the best of them",
            "--net NET --gpu GPU,GPU --batch FROM..TO[:STEP|:xFACTOR] [flags]",
            {"--net resnet50 --gpu v100,t4,a100 --batch 1..256 --dtype fp32,fp16 --max-latency 10ms",
             "--net resnet50 --gpu t4,a100 --batch 1..512:x2 --price t4=0.5,a100=3 --best cost",
             "--net llama-3.1-8b --gpu h100 --seq-len 1024 --generate 256 --batch 8..256:8 --max-token-latency 20ms"},
            {{"max-latency", "TIME", "Limit on the time of a step or a whole generation, such as 10ms"},
             {"max-first-token", "TIME", "Limit on the time to first token (TTFT)"},
             {"max-token-latency", "TIME", "Limit on the mean time per output token (TPOT)"},
             {"best", "GOAL", "The objective (default: throughput)", Form::value, get_sweep_objective_names},
             {"price", "GPU=PRICE,...", "The hourly price of each GPU; adds the cost of a million samples or tokens"},
             {"threads", "N", "Threads to use (default: all cores)"}},
            run_sweep};
}

Command define_advise() {
    return {"advise",
            "The changes that would gain most",
            "--net NET --gpu GPU [flags]",
            {"--net densenet121 --gpu v100", "--net llama-3.1-8b --gpu a100 --seq-len 512 --generate 128"},
            {},
            run_advise};
}

Flag define_profiles_flag() {
    return {"profiles", "PROFILE",
            "A PyTorch trace, a trtexec or Nsight profile, or a table of layers' or operators' times",
            Form::positional};
}

Command define_calibrate() {
    return {"calibrate",
            "Fit the model to your own measurements",
            "PROFILE... [--net NET] [--gpu GPU] -o FILE [flags]",
            {"trace.json -o mine.toml", "layers.csv --net resnet50 --gpu t4 --batch 32 -o mine.toml"},
            {define_profiles_flag(),
             {.name = "output",
              .placeholder = "FILE",
              .help = "Write the calibration here, for --calibration",
              .short_name = 'o'}},
            run_calibrate};
}

Command define_validate() {
    return {"validate",
            "Measured beside predicted, layer by layer",
            "PROFILE... [--net NET] [--gpu GPU] [flags]",
            {"trace.json", "layers.csv --net resnet50 --gpu t4 --calibration mine.toml --html gaps.html"},
            {define_profiles_flag()},
            run_validate};
}

Command define_analyze() {
    return {"analyze",
            "Where a measured run's time went",
            "PROFILE [flags]",
            {"trace.json", "kernels.csv --gpu a100 --html run.html"},
            {define_profiles_flag()},
            run_analyze};
}

Command define_list() {
    return {"list",
            "The built-in networks, GPUs, hosts, frameworks, algorithms or coefficients",
            "TOPIC [flags]",
            {"gpus", "nets --format csv", "coefficients --gpu t4"},
            {{"topic", "TOPIC", "What to list", Form::positional, get_list_topics},
             {"gpu", "NAME|FILE", "Show the coefficients' fitted values on this GPU"},
             {"framework", "NAME[@VERSION]", "And under this framework (default: pytorch)"},
             {"calibration", "FILE", "And with this calibration"}},
            run_list,
            false};
}

}  // namespace

const std::vector<Command>& get_commands() {
    static const std::vector<Command> kCommands{define_predict(), define_whatif(),    define_sweep(),
                                                define_advise(),  define_calibrate(), define_validate(),
                                                define_analyze(), define_list()};
    return kCommands;
}

}  // namespace layersim
