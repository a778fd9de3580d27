#include "sim/python/commands.hpp"

#include <pybind11/stl.h>

#include <utility>

#include "sim/commands/advise.hpp"
#include "sim/commands/list.hpp"
#include "sim/commands/predict.hpp"
#include "sim/commands/profile_commands.hpp"
#include "sim/commands/sweep.hpp"
#include "sim/commands/whatif.hpp"
#include "sim/importers/load.hpp"
#include "sim/walk/resource_cache.hpp"

namespace layersim {
namespace {

namespace py = pybind11;
using KeyValuePairs = std::vector<std::pair<std::string, std::string>>;
using ReleaseGil = py::call_guard<py::gil_scoped_release>;

std::vector<Setting> to_settings(const KeyValuePairs& pairs) {
    std::vector<Setting> settings;
    for (const auto& [key, value] : pairs) settings.push_back({key, value});
    return settings;
}

Scenario make_scenario(const KeyValuePairs& settings, const std::shared_ptr<Network>& network) {
    Scenario scenario;
    if (network) {
        scenario.net = network->info().name;
        scenario.loaded_net = network;
    }
    return apply_settings(std::move(scenario), to_settings(settings));
}

/// A progress callback that lets Ctrl-C interrupt a long command.
void check_interrupt(std::string_view /*stage*/, double /*completed_fraction*/) {
    const py::gil_scoped_acquire lock;
    if (PyErr_CheckSignals() != 0) throw py::error_already_set();
}

Network run_load(const Scenario& scenario) {
    NetworkSizes sizes = get_network_sizes(scenario);
    sizes.batch = scenario.batch;
    return load_network(scenario.net, sizes);
}

Report run_predict(const Scenario& scenario, const std::string& explain, const std::string& trace_path) {
    return run_predict_command(scenario, {.explain = explain, .trace_path = trace_path});
}

Report run_sweep(const Scenario& base, const KeyValuePairs& axes, SweepOptions options) {
    options.axes = to_settings(axes);
    options.progress = check_interrupt;
    return run_sweep_command(base, options);
}

ProfileOptions make_profile_options(std::vector<std::string> profiles, Scenario scenario) {
    return {std::move(profiles), std::move(scenario), check_interrupt};
}

}  // namespace

void bind_commands(py::module_& module) {
    py::class_<Scenario>(module, "Scenario").def(py::init(&make_scenario));
    py::class_<ProfileOptions>(module, "ProfileOptions").def(py::init(&make_profile_options));
    py::class_<SweepOptions>(module, "SweepOptions")
        .def(py::init())
        .def_readwrite("max_latency", &SweepOptions::max_latency)
        .def_readwrite("max_first_token", &SweepOptions::max_first_token)
        .def_readwrite("max_token_latency", &SweepOptions::max_token_latency)
        .def_readwrite("best", &SweepOptions::best)
        .def_readwrite("prices", &SweepOptions::prices)
        .def_readwrite("threads", &SweepOptions::threads);

    module.def("format_settings", [](const KeyValuePairs& settings) { return format_settings(to_settings(settings)); });
    module.def("load", &run_load, ReleaseGil());
    module.def("predict", &run_predict, ReleaseGil());
    module.def("predict_ops", &run_predict_operators_command, ReleaseGil());
    module.def("whatif", &run_whatif_command, ReleaseGil());
    module.def("advise", [](const Scenario& base) { return run_advise_command(base, check_interrupt); }, ReleaseGil());
    module.def("sweep", &run_sweep, ReleaseGil());
    module.def("calibrate", &run_calibrate_command, ReleaseGil());
    module.def("validate", &run_validate_command, ReleaseGil());
    module.def("analyze", &run_analyze_command, ReleaseGil());
    module.def("listing", &run_list_command);
}

}  // namespace layersim
