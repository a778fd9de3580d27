#include "sim/importers/onnx/node_context.hpp"

#include "sim/support/format.hpp"

namespace layersim::onnx {
namespace {

/// The `--dim` name that applies to every data-dependent selection without a `--dim` of its own.
constexpr std::string_view kDefaultSelectionName = "selected";

std::int64_t clamp_integer(std::int64_t integer) { return std::clamp(integer, -kMaxElements, kMaxElements); }

}  // namespace

Value make_omitted_value() { return {.shape = {0}, .omitted = true}; }

NodeContext::NodeContext(Interpreter& interpreter, const Node& node, Scope& scope, std::string_view name)
    : interpreter_(interpreter), node_(node), scope_(scope), name_(name) {
    inputs_.reserve(node.inputs.size());
    for (const std::string_view input : node.inputs) {
        const Value* value = input.empty() ? nullptr : scope.find(input);
        if (value == nullptr && !input.empty()) {
            throw InputError("input '{}' has no producer; if it is a weight, export the model with export_params=True",
                             make_excerpt(input));
        }
        inputs_.push_back(value != nullptr && value->omitted ? nullptr : value);
    }
}

std::string NodeContext::get_name() const {
    constexpr std::size_t kMaxNameBytes = 256;  // Each nested function or loop extends the name.
    std::string name = scope_.prefix + std::string(name_.substr(0, kMaxNameBytes));
    return name.erase(0, name.size() - std::min(name.size(), kMaxNameBytes));
}

const Value& NodeContext::input(std::size_t index) const {
    if (!has_input(index)) throw InputError("required input {} is missing", index);
    return *inputs_[index];
}

Values NodeContext::get_present_inputs(std::size_t first) const {
    Values values;
    for (std::size_t index = first; index < inputs_.size(); ++index) {
        if (has_input(index)) values.push_back(input(index));
    }
    return values;
}

std::optional<std::int64_t> NodeContext::find_input_override(std::size_t index) {
    return input(index).shape.elements() == 1 ? interpreter_.bindings().find_override(node_.inputs[index])
                                              : std::nullopt;
}

Numbers NodeContext::get_input_numbers(std::size_t index) {
    const Value& value = input(index);
    if (value.numbers) return *value.numbers;
    if (value.shape.elements() > kMaxFoldedIntegers) {
        throw DataDependentShapeError(
            "the output shape depends on the data in '{}'; declare the output in the graph's value_info",
            make_excerpt(node_.inputs[index]));
    }
    Numbers numbers;
    std::set<std::string> missing;
    for (std::int64_t element = 0; element < value.shape.elements(); ++element) {
        std::string name(node_.inputs[index]);
        if (value.shape.elements() > 1) name += format_text(".{}", element);
        const std::optional<std::int64_t> size_override = interpreter_.bindings().find_override(name);
        if (!size_override) missing.insert(name);
        numbers.push_back(static_cast<double>(size_override.value_or(0)));
    }
    if (missing.empty()) return numbers;
    throw DataDependentShapeError(
        "the output shape depends on the data in '{}'{}; pass the values with {}", make_excerpt(node_.inputs[index]),
        value.is_constant() ? ", which is not read from the file" : "", format_dim_flags(missing));
}

Integers NodeContext::get_input_integers(std::size_t index) {
    Integers integers;
    for (const double number : get_input_numbers(index)) integers.push_back(to_int64(number));
    return integers;
}

std::int64_t NodeContext::get_input_scalar(std::size_t index) {
    const Integers values = get_input_integers(index);
    if (values.size() != 1) {
        throw InputError("input '{}' has {} elements, expected a scalar", make_excerpt(node_.inputs[index]),
                         values.size());
    }
    return values[0];
}

std::optional<std::string_view> NodeContext::resolve_reference(const EncodedMessage& attribute) const {
    const std::string_view reference = scope_.in_function ? decode_attribute(attribute.bytes).reference : "";
    if (reference.empty()) return attribute.bytes;
    const auto argument = std::ranges::find(scope_.attributes, reference, &EncodedMessage::name);
    return argument == scope_.attributes.end() ? std::nullopt : std::optional(argument->bytes);
}

std::vector<EncodedMessage> NodeContext::resolve_attributes() const {
    std::vector<EncodedMessage> attributes;
    for (const EncodedMessage& attribute : node_.attributes) {
        if (const auto bytes = resolve_reference(attribute)) attributes.push_back({attribute.name, *bytes});
    }
    return attributes;
}

std::optional<Attribute> NodeContext::find_attribute(std::string_view name) const {
    const auto found = std::ranges::find(node_.attributes, name, &EncodedMessage::name);
    const auto bytes = found == node_.attributes.end() ? std::nullopt : resolve_reference(*found);
    return bytes ? std::optional(decode_attribute(*bytes)) : std::nullopt;
}

std::int64_t NodeContext::get_int_attribute(std::string_view name, std::int64_t default_value) const {
    const std::optional<Attribute> found = find_attribute(name);
    if (!found) return default_value;
    return found->integers.empty() ? 0 : clamp_integer(found->integers[0]);  // Some exporters omit a zero.
}

std::int64_t NodeContext::get_positive_attribute(std::string_view name) const {
    const std::int64_t value = get_int_attribute(name, 0);
    if (value < 1) throw InputError("attribute '{}' is {}, expected a positive integer", name, value);
    return to_int32(value);
}

std::string_view NodeContext::get_string_attribute(std::string_view name, std::string_view default_value) const {
    const std::optional<Attribute> found = find_attribute(name);
    return found ? found->text : default_value;
}

Integers NodeContext::get_ints_attribute(std::string_view name) const {
    Integers integers = find_attribute(name).value_or(Attribute{}).integers;
    std::ranges::transform(integers, integers.begin(), clamp_integer);
    return integers;
}

Integers NodeContext::get_ints_attribute_or_input(std::string_view name, std::size_t index) {
    return has_input(index) ? get_input_integers(index) : get_ints_attribute(name);
}

Graph NodeContext::decode_subgraph(std::string_view name) {
    const std::optional<Attribute> found = find_attribute(name);
    if (!found) throw InputError("the subgraph attribute '{}' is missing", name);
    Graph graph = decode_graph(found->graph);
    interpreter_.consume_node_budget(static_cast<double>(graph.nodes.size()));
    return graph;
}

Values NodeContext::run_subgraph(const Graph& subgraph, const Values& arguments, const std::string& label) {
    return interpreter_.run_graph({.graph = subgraph,
                                   .outer = &scope_,
                                   .in_function = scope_.in_function,
                                   .attributes = scope_.attributes,
                                   .prefix = format_text("{}/{}/", get_name(), label)},
                                  arguments);
}

Value NodeContext::add_layer(Operation operation, std::initializer_list<Value> inputs,
                             const std::optional<Shape>& explicit_shape, std::optional<DataType> type) {
    return builder().add_layer(std::move(operation), std::span(inputs.begin(), inputs.size()), explicit_shape, type);
}

void NodeContext::set_output(std::size_t index, Value value) {
    if (index == 0 && node_.outputs.size() > 1) first_output_ = value;
    if (!has_output(index)) return;
    check_shape_size(value.shape);
    const std::string_view name = node_.outputs[index];
    if (value.is_constant() && !value.initializer && !value.numbers && !value.sequence) {
        value = builder().add_initializer(name, std::move(value), false);
    }
    if (!scope_.values.emplace(name, std::move(value)).second) {
        throw InputError("output '{}' already has a producer", make_excerpt(name));
    }
}

void NodeContext::set_outputs(const Values& values) {
    for (std::size_t index = 0; index < values.size(); ++index) set_output(index, values[index]);
}

Value NodeContext::make_auxiliary_output(const Shape& shape, std::optional<DataType> type) {
    const Value first = first_output_.value_or(Value{});
    return add_layer(ViewOp{ViewOp::Kind::slice}, {first}, shape, type);
}

void NodeContext::set_auxiliary_output(std::size_t index, const Shape& shape, std::optional<DataType> type) {
    if (has_output(index)) set_output(index, make_auxiliary_output(shape, type));
}

/// The shape from `--dim NAME.0`, `--dim NAME.1` and so on. A leading 1 maps to a symbolic batch size.
std::optional<Value> NodeContext::find_output_override(std::string_view name) {
    DimensionBindings& bindings = interpreter_.bindings();
    Value value;
    while (const auto size = bindings.find_override(format_text("{}.{}", name, value.shape.rank()))) {
        value.shape.push_back(*size);
    }
    if (value.shape.rank() == 0) return std::nullopt;
    if (value.shape[0] == 1 && bindings.is_batch_symbolic()) value.shape[0] = bindings.batch();
    return value;
}

std::optional<Value> NodeContext::find_declared_output(std::size_t index) {
    DimensionBindings& bindings = interpreter_.bindings();
    if (!has_output(index)) return std::nullopt;
    const std::string_view name = node_.outputs[index];
    const TensorType declared = decode_type(bindings.are_declarations_valid() ? scope_.find_declared_type(name) : "");
    if (!declared.dimensions) return find_output_override(name);
    Value value{.type = declared.type};
    bool is_complete = true;
    for (Dimension dimension : *declared.dimensions) {
        const std::string positional_name = format_text("{}.{}", name, value.shape.rank());
        if (dimension.name.empty()) dimension.name = positional_name;
        const std::optional<std::int64_t> size = bindings.resolve_dimension(dimension, unbound_axes_);
        is_complete = is_complete && size;
        value.shape.push_back(size.value_or(1));
    }
    return is_complete ? std::optional(value) : std::nullopt;
}

std::int64_t NodeContext::get_selected_count(double max_count) {
    DimensionBindings& bindings = interpreter_.bindings();
    const std::string_view name = has_output(0) ? node_.outputs[0] : name_;
    const std::optional<std::int64_t> default_count = bindings.find_override(kDefaultSelectionName);
    const std::optional<std::int64_t> node_count = bindings.find_override(name);
    if (node_count || default_count) {
        return to_dimension(std::min(max_count, static_cast<double>(node_count ? *node_count : *default_count)));
    }
    throw DataDependentShapeError(
        "the selected element count depends on the data; pass a typical count with {}, or with --dim {}=N for all such "
        "nodes",
        format_dim_flags({std::string(name)}), kDefaultSelectionName);
}

}  // namespace layersim::onnx
