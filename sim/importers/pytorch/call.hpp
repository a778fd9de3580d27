#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "hardware/data_type.hpp"
#include "sim/graph/operation.hpp"
#include "sim/graph/shape.hpp"

// One call of a PyTorch operator, as the Python tracer or the profiler recorded it.

namespace layersim {

struct TorchTensor {
    enum class Role : std::uint8_t { result, input, parameter, constant };

    Shape shape;
    Shape strides;  ///< Empty if not recorded.
    DataType type = DataType::fp32;
    Role role = Role::result;
    std::string name;  ///< Set for inputs, parameters and buffers.
};
Names get_names(TorchTensor::Role role);

using TorchTensors = std::vector<const TorchTensor*>;

/// A tensor, a number or a list of either. Both lists are empty for None and for a value that was not recorded.
struct TorchArgument {
    TorchTensors tensors;
    std::vector<double> numbers;
};

struct TorchCall {
    std::string name;                      ///< "aten::relu_".
    std::vector<TorchArgument> arguments;  ///< In the order of the operator's schema.
    TorchTensors outputs;                  ///< A profile records none, so the replay infers them.

    /// An index past the last argument gives an empty one.
    const TorchArgument& operator[](std::size_t index) const;
    [[nodiscard]] const TorchTensor* find_tensor(std::size_t index) const;
    /// Throws an InputError unless argument `index` is a tensor of at least `min_rank` axes.
    [[nodiscard]] const TorchTensor* get_tensor(std::size_t index, std::size_t min_rank = 0) const;
    /// The tensors of all the arguments.
    [[nodiscard]] TorchTensors collect_tensors() const;
    /// The shape of output 0, with the same check as `get_tensor`.
    [[nodiscard]] const Shape& get_output_shape(std::size_t min_rank = 0) const;

    [[nodiscard]] double get_number(std::size_t index, double default_value) const;
    [[nodiscard]] bool get_flag(std::size_t index) const { return get_number(index, 0) != 0; }
    /// These three throw an InputError for a value that does not fit in 32 bits.
    [[nodiscard]] std::int32_t get_integer(std::size_t index, std::int32_t default_value) const;
    [[nodiscard]] PerAxis get_per_axis(std::size_t index) const;
    [[nodiscard]] Axes get_axes(std::size_t index) const;

    [[nodiscard]] bool is_in_place() const { return name.ends_with('_') && !name.ends_with("__"); }
};

/// "aten::relu_" and "aten::_foreach_relu" both give "relu". Another library's operator keeps its namespace.
std::string_view get_base_name(std::string_view operator_name);

/// Parses "torch.bfloat16", or the profiler's "c10::BFloat16". Returns nullopt for a name that is not a tensor type.
std::optional<DataType> parse_torch_dtype(std::string_view name);

}  // namespace layersim
