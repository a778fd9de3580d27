#include "sim/importers/pytorch/call.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <utility>

#include "sim/support/error.hpp"

namespace layersim {
namespace {

std::int32_t to_int32(double number) {
    if (std::isnan(number) || std::abs(number) > std::numeric_limits<std::int32_t>::max()) {
        throw InputError("argument value {} is not a valid size or axis", number);
    }
    return static_cast<std::int32_t>(number);
}

template <class List>
List to_int32_list(const std::vector<double>& numbers, std::size_t capacity) {
    if (numbers.size() > capacity) {
        throw InputError("an argument lists {} axes, and the maximum is {}", numbers.size(), capacity);
    }
    List list;
    for (const double number : numbers) list.push_back(to_int32(number));
    return list;
}

}  // namespace

Names get_names(TorchTensor::Role /*unused*/) {
    static constexpr auto kNames = std::to_array<std::string_view>({"result", "input", "parameter", "constant"});
    return kNames;
}

const TorchArgument& TorchCall::operator[](std::size_t index) const {
    static const TorchArgument kAbsent;
    return index < arguments.size() ? arguments[index] : kAbsent;
}

const TorchTensor* TorchCall::find_tensor(std::size_t index) const {
    const TorchTensors& found = (*this)[index].tensors;
    return found.empty() ? nullptr : found.front();
}

const TorchTensor* TorchCall::get_tensor(std::size_t index, std::size_t min_rank) const {
    const TorchTensor* found = find_tensor(index);
    if (found == nullptr || found->shape.rank() < min_rank) {
        throw InputError("argument {} is not a tensor of rank {} or higher", index, min_rank);
    }
    return found;
}

TorchTensors TorchCall::collect_tensors() const {
    TorchTensors result;
    for (const TorchArgument& argument : arguments) {
        result.insert(result.end(), argument.tensors.begin(), argument.tensors.end());
    }
    return result;
}

const Shape& TorchCall::get_output_shape(std::size_t min_rank) const {
    if (outputs.empty() || outputs.front()->shape.rank() < min_rank) {
        throw InputError("output 0 is not a tensor of rank {} or higher", min_rank);
    }
    return outputs.front()->shape;
}

double TorchCall::get_number(std::size_t index, double default_value) const {
    const std::vector<double>& numbers = (*this)[index].numbers;
    return numbers.empty() ? default_value : numbers.front();
}

std::int32_t TorchCall::get_integer(std::size_t index, std::int32_t default_value) const {
    return to_int32(get_number(index, default_value));
}

PerAxis TorchCall::get_per_axis(std::size_t index) const { return to_int32_list<PerAxis>((*this)[index].numbers, 3); }

Axes TorchCall::get_axes(std::size_t index) const { return to_int32_list<Axes>((*this)[index].numbers, kMaxRank); }

std::string_view get_base_name(std::string_view operator_name) {
    std::string_view name = operator_name;
    for (const std::string_view prefix : {"aten::", "_foreach_"}) {
        if (name.starts_with(prefix)) name.remove_prefix(prefix.size());
    }
    if (name.ends_with('_') && !name.ends_with("__")) name.remove_suffix(1);
    return name;
}

std::optional<DataType> parse_torch_dtype(std::string_view name) {
    using enum DataType;
    // A type without a DataType maps to one of the same size.
    static constexpr auto kTypes = std::to_array<std::pair<std::string_view, DataType>>({
        {"torch.float32", fp32},  {"float", fp32},         {"torch.float16", fp16}, {"c10::Half", fp16},
        {"torch.bfloat16", bf16}, {"c10::BFloat16", bf16}, {"torch.float64", fp64}, {"double", fp64},
        {"torch.complex", fp64},  {"c10::complex", fp64},  {"torch.float8", fp8},   {"c10::Float8", fp8},
        {"torch.int64", int64},   {"long", int64},         {"torch.uint64", int64}, {"__int64", int64},
        {"torch.int32", int32},   {"int", int32},          {"torch.uint32", int32}, {"unsigned int", int32},
        {"torch.int16", fp16},    {"short", fp16},         {"torch.int8", int8},    {"signed char", int8},
        {"torch.uint8", int8},    {"unsigned char", int8}, {"torch.bool", boolean}, {"bool", boolean},
    });
    const auto* found = std::ranges::find_if(kTypes, [&](const auto& entry) { return name.starts_with(entry.first); });
    return found == kTypes.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace layersim
