#include "sim/python/recordings.hpp"

#include <pybind11/stl.h>

#include <tuple>

#include "sim/support/error.hpp"

namespace layersim {
namespace {

using Sizes = std::vector<std::int64_t>;
using Indices = std::vector<std::size_t>;
using TensorFields = std::tuple<Sizes, Sizes, std::string, std::string, std::string>;
using ArgumentFields = std::pair<Indices, std::vector<double>>;

template <class Field>
Field get_field(const pybind11::handle& object, const char* name) {
    return object.attr(name).cast<Field>();
}

TorchTensor convert_tensor(const TensorFields& fields) {
    const auto& [shape, strides, type_name, role, name] = fields;
    const auto type = parse_torch_dtype(type_name);
    if (!type) throw InputError("tensor dtype {} is not supported", make_excerpt(type_name));
    return {Shape(shape), Shape(strides), *type, parse_enum<TorchTensor::Role>("role", role), name};
}

TorchTensors select_tensors(const Recording& recording, const Indices& indices) {
    TorchTensors tensors;
    for (const std::size_t index : indices) tensors.push_back(&recording.tensors.at(index));
    return tensors;
}

ModuleCall convert_call(const pybind11::handle& recorded, const Recording& recording) {
    ModuleCall call;
    call.name = get_field<std::string>(recorded, "operator");
    for (auto& [indices, numbers] : get_field<std::vector<ArgumentFields>>(recorded, "arguments")) {
        call.arguments.push_back({select_tensors(recording, indices), std::move(numbers)});
    }
    call.outputs = select_tensors(recording, get_field<Indices>(recorded, "outputs"));
    call.module = get_field<std::string>(recorded, "module");
    call.checkpoint = get_field<std::int32_t>(recorded, "checkpoint");
    call.autocast = get_field<std::optional<std::string>>(recorded, "autocast").and_then(parse_torch_dtype);
    call.flops = get_field<double>(recorded, "flops");
    return call;
}

}  // namespace

Recording convert_recording(const pybind11::handle& recorded) {
    Recording recording;
    recording.batch = get_field<std::int64_t>(recorded, "batch");
    for (const TensorFields& fields : get_field<std::vector<TensorFields>>(recorded, "tensors")) {
        recording.tensors.push_back(convert_tensor(fields));
    }
    for (const pybind11::handle call : get_field<pybind11::list>(recorded, "calls")) {
        recording.calls.push_back(convert_call(call, recording));
    }
    recording.outputs = select_tensors(recording, get_field<Indices>(recorded, "outputs"));
    recording.cache_outputs = select_tensors(recording, get_field<Indices>(recorded, "cache_outputs"));
    recording.is_compiled = get_field<bool>(recorded, "is_compiled");
    recording.uses_cuda_graphs = get_field<bool>(recorded, "uses_cuda_graphs");
    recording.notes = get_field<std::vector<std::string>>(recorded, "notes");
    return recording;
}

}  // namespace layersim
