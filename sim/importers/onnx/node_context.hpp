#pragma once

#include <set>
#include <string>

#include "sim/importers/onnx/interpreter.hpp"
#include "sim/support/error.hpp"

namespace layersim::onnx {

/// An output shape depends on tensor values that are known only at run time.
struct DataDependentShapeError : InputError {
    using InputError::InputError;
};

/// The value of an omitted optional input.
Value make_omitted_value();

/// A converter's access to one node: inputs, attributes and outputs.
class NodeContext {
public:
    NodeContext(Interpreter& interpreter, const Node& node, Scope& scope, std::string_view name);

    [[nodiscard]] const Node& proto() const { return node_; }
    [[nodiscard]] std::string get_name() const;
    [[nodiscard]] std::int64_t opset() const { return interpreter_.opset(); }
    Interpreter& interpreter() { return interpreter_; }
    GraphBuilder& builder() { return interpreter_.builder(); }

    [[nodiscard]] bool has_input(std::size_t index) const {
        return index < inputs_.size() && inputs_[index] != nullptr;
    }
    [[nodiscard]] const Value& input(std::size_t index = 0) const;
    /// The inputs from index `first` that are not omitted.
    [[nodiscard]] Values get_present_inputs(std::size_t first = 0) const;
    /// An input's elements. Those of a computed tensor come from `--dim`; without it, throws DataDependentShapeError.
    Numbers get_input_numbers(std::size_t index);
    Integers get_input_integers(std::size_t index);
    std::int64_t get_input_scalar(std::size_t index);

    [[nodiscard]] std::optional<Attribute> find_attribute(std::string_view name) const;
    [[nodiscard]] std::int64_t get_int_attribute(std::string_view name, std::int64_t default_value) const;
    [[nodiscard]] std::int64_t get_positive_attribute(std::string_view name) const;
    [[nodiscard]] bool get_bool_attribute(std::string_view name, bool default_value = false) const {
        return get_int_attribute(name, default_value ? 1 : 0) != 0;
    }
    [[nodiscard]] std::string_view get_string_attribute(std::string_view name,
                                                        std::string_view default_value = "") const;
    [[nodiscard]] Integers get_ints_attribute(std::string_view name) const;
    /// A list that is attribute `name` in older opsets and input `index` in newer ones.
    Integers get_ints_attribute_or_input(std::string_view name, std::size_t index);
    /// The attributes, with references to those of the enclosing function resolved.
    [[nodiscard]] std::vector<EncodedMessage> resolve_attributes() const;

    Graph decode_subgraph(std::string_view name);
    /// `label` becomes a component of the subgraph's layer names.
    Values run_subgraph(const Graph& subgraph, const Values& arguments, const std::string& label);

    Value add_layer(Operation operation, std::initializer_list<Value> inputs,
                    const std::optional<Shape>& explicit_shape = {}, std::optional<DataType> type = {});

    [[nodiscard]] bool has_output(std::size_t index) const {
        return index < node_.outputs.size() && !node_.outputs[index].empty();
    }
    void set_output(Value value) { set_output(0, std::move(value)); }
    void set_output(std::size_t index, Value value);
    void set_outputs(const Values& values);
    /// An additional output of the kernel that wrote output 0. It has no cost.
    Value make_auxiliary_output(const Shape& shape, std::optional<DataType> type = {});
    void set_auxiliary_output(std::size_t index, const Shape& shape, std::optional<DataType> type = {});

    /// The output from value_info or `--dim`, if all its dimensions are bound.
    std::optional<Value> find_declared_output(std::size_t index);
    [[nodiscard]] const std::set<std::string>& unbound_axes() const { return unbound_axes_; }
    /// The `--dim` count of a data-dependent selection, up to `max_count`. Throws DataDependentShapeError without one.
    std::int64_t get_selected_count(double max_count);
    /// The `--dim` value of a computed scalar input.
    std::optional<std::int64_t> find_input_override(std::size_t index);

private:
    std::optional<Value> find_output_override(std::string_view name);
    [[nodiscard]] std::optional<std::string_view> resolve_reference(const EncodedMessage& attribute) const;

    Interpreter& interpreter_;
    const Node& node_;
    Scope& scope_;
    std::string_view name_;
    std::vector<const Value*> inputs_;
    std::optional<Value> first_output_;
    std::set<std::string> unbound_axes_;
};

}  // namespace layersim::onnx
