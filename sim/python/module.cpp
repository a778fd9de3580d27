#include <pybind11/functional.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "hardware/gpu_description.hpp"
#include "sim/graph/parameters.hpp"
#include "sim/importers/network_file.hpp"
#include "sim/importers/pytorch/operators.hpp"
#include "sim/python/commands.hpp"
#include "sim/python/recordings.hpp"
#include "sim/python/reports.hpp"
#include "sim/support/error.hpp"
#include "sim/support/files.hpp"

namespace layersim {
namespace {

namespace py = pybind11;

std::string encode_path(const py::handle& path) {
    return py::module_::import("os").attr("fsencode")(path).cast<std::string>();
}

void bind_errors(py::module_& module) {
    // pybind11 tries the most recently registered exception translator first.
    const auto& input_error = py::register_exception<InputError>(module, "InputError", PyExc_ValueError);
    py::register_exception<UsageError>(module, "UsageError", input_error);
}

void bind_network(py::module_& module) {
    py::class_<Network, std::shared_ptr<Network>>(module, "Network", "A graph of layers, without their weights.")
        .def_property_readonly("name", [](const Network& network) { return network.info().name; })
        .def_property_readonly("batch", &Network::batch)
        .def_property_readonly("parameters",
                               [](const Network& network) {
                                   return static_cast<std::int64_t>(count_parameters(network).trainable_count());
                               })
        .def("__len__", &Network::size)
        .def("__repr__",
             [](const Network& network) {
                 return format_text("<Network {}: {} layers, {:.0f} parameters, batch {}>",
                                    make_excerpt(network.info().name), network.size(),
                                    count_parameters(network).trainable_count(), network.batch());
             })
        .def(
            "save",
            [](const Network& network, const py::object& path) {
                write_atomically(encode_path(path), serialize_network(network));
            },
            py::arg("path"), "Writes the network file that `load` and `sim --net` read.");
}

void bind_pytorch(py::module_& module) {
    module.def("has_torch_converter", &has_torch_converter);
    module.def("are_recordings_equivalent", [](const py::handle& example, const py::handle& probe) {
        return are_recordings_equivalent(convert_recording(example), convert_recording(probe));
    });
    module.def("build_network",
               [](const std::string& name, const py::handle& example, const py::handle& probe, std::int64_t batch) {
                   return build_network(name, convert_recording(example), convert_recording(probe), batch);
               });
}

void bind_gpu_description(py::module_& module) {
    module.def("describe_gpu", [](const std::string& name, std::string_view vendor, const GpuKeyValues& reported,
                                  const GpuKeyValues& overrides, const MatmulBenchmark& benchmark) {
        const auto [id, file_text] =
            describe_gpu({name, parse_enum<Vendor>("vendor", vendor), reported}, overrides, benchmark);
        return std::pair(id, file_text);
    });
}

}  // namespace
}  // namespace layersim

PYBIND11_MODULE(_core, module) {
    using namespace layersim;
    module.attr("__version__") = LAYERSIM_VERSION;
    module.def("write_atomically",
               [](const py::handle& path, std::string_view text) { write_atomically(encode_path(path), text); });
    bind_errors(module);
    bind_network(module);
    bind_pytorch(module);
    bind_gpu_description(module);
    bind_reports(module);
    bind_commands(module);
}
