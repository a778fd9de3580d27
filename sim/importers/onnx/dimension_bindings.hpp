#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "sim/graph/sizes.hpp"
#include "sim/importers/onnx/proto.hpp"

namespace layersim::onnx {

struct GraphInput {
    std::string_view name;
    Shape shape;
    DataType type = DataType::fp32;
    std::optional<std::size_t> batch_axis;
};

/// Binds the graph's symbolic dimensions, from `--input`, `--seq-len`, `--dim` and the batch size of the import.
class DimensionBindings {
public:
    /// Throws an InputError that lists the unbound dimensions of the inputs.
    DimensionBindings(const Graph& graph, const NetworkSizes& sizes, std::int64_t symbolic_batch);

    [[nodiscard]] const std::vector<GraphInput>& inputs() const { return inputs_; }
    [[nodiscard]] bool is_batch_symbolic() const { return !batch_names_.empty(); }
    /// One of the symbols for the batch size, which must be symbolic.
    [[nodiscard]] std::string_view batch_name() const { return *batch_names_.begin(); }
    /// The batch size of `inputs`.
    [[nodiscard]] std::int64_t batch() const { return batch_; }
    /// From `--batch`, or from a `--dim` that names the batch axis.
    [[nodiscard]] std::optional<std::int64_t> requested_batch() const { return requested_batch_; }
    [[nodiscard]] std::optional<std::int64_t> seq_len() const { return seq_len_; }

    /// The value of `--dim NAME`.
    std::optional<std::int64_t> find_override(std::string_view name);
    /// The size of `dimension`. Symbols without a size are added to `unbound`.
    std::optional<std::int64_t> resolve_dimension(const Dimension& dimension, std::set<std::string>& unbound);
    /// False if `--input` has replaced a static dimension, on which the graph's value_info may depend.
    [[nodiscard]] bool are_declarations_valid() const { return are_declarations_valid_; }
    /// Throws an InputError for a `--dim` that matches no queried name.
    void check_overrides_used() const;

private:
    struct DeclaredInput {
        std::string_view name;
        DataType type;
        std::vector<Dimension> dimensions;
    };

    void declare_inputs(const Graph& graph, const NetworkSizes& sizes);
    void bind_batch(std::size_t axis, std::int64_t symbolic_batch);
    void bind_input_shape(const Shape& input);
    void bind_sequence(std::optional<std::int64_t> seq_len);
    void resolve_inputs();
    std::optional<std::int64_t> find_symbol_size(std::string_view name);
    [[nodiscard]] std::optional<std::size_t> find_batch_axis(const DeclaredInput& input) const;

    std::vector<DeclaredInput> declared_inputs_;
    std::vector<GraphInput> inputs_;
    std::map<std::string, std::int64_t, std::less<>> overrides_;
    std::map<std::string_view, std::int64_t> bound_sizes_;
    std::set<std::string, std::less<>> queried_names_;
    std::set<std::string> generated_names_;
    std::set<std::string_view> batch_names_;
    std::set<std::string_view> sequence_names_;
    std::size_t first_batch_axis_ = 0;
    std::int64_t batch_ = 1;
    std::optional<std::int64_t> requested_batch_;
    std::optional<std::int64_t> seq_len_;
    bool are_declarations_valid_ = true;
};

/// "--dim a=N --dim b=N"
std::string format_dim_flags(const std::set<std::string>& names);

}  // namespace layersim::onnx
