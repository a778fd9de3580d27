#include <limits>

#include "sim/importers/onnx/converters/converters.hpp"

// Control flow, sequences and optional values. Loops are unrolled.

#include "sim/support/format.hpp"

namespace layersim::onnx {
namespace {

std::optional<double> get_constant_scalar(const Value& value) {
    return value.numbers && value.numbers->size() == 1 ? std::optional(value.numbers->front()) : std::nullopt;
}

Value make_boolean(bool value) { return make_constant({.type = DataType::boolean}, {value ? 1.0 : 0.0}); }

struct Branch {
    std::string label;
    Values outputs;
    double elements = 0;  ///< The total output elements of the branch's layers.
};

Branch run_branch(NodeContext& node, const std::string& label) {
    const std::size_t first = node.builder().shapes.size();
    Branch branch{label, node.run_subgraph(node.decode_subgraph(label + "_branch"), {}, label)};
    for (const Shape& shape : std::span(node.builder().shapes).subspan(first)) branch.elements += shape.elements();
    return branch;
}

void convert_if(NodeContext& node) {
    std::optional<double> condition = get_constant_scalar(node.input());
    if (!condition) condition = node.find_input_override(0);
    if (condition) return node.set_outputs(run_branch(node, *condition != 0 ? "then" : "else").outputs);

    // The other branch's layers have no consumers, and are removed as dead.
    const std::array branches{run_branch(node, "then"), run_branch(node, "else")};
    const Branch& larger = branches[branches[1].elements > branches[0].elements ? 1 : 0];
    node.builder().add_note(
        format_text("the branch of '{}' depends on the data, so its larger '{}' branch is timed; "
                    "--dim '{}=0' or 1 selects a branch",
                    make_excerpt(node.get_name()), larger.label, make_excerpt(node.proto().inputs[0])));
    node.set_outputs(larger.outputs);
}

/// Unrolls a node's body, tracking its loop-carried values and scan outputs.
class LoopUnroller {
public:
    LoopUnroller(NodeContext& node, Values carried)
        : node_(node), body_(node.decode_subgraph("body")), carried_(std::move(carried)) {}

    /// Fails early if the loop would exceed the node budget.
    void check_trip_count(std::int64_t trip_count) const {
        node_.interpreter().check_node_budget(trip_count * (1.0 + body_.nodes.size()));
    }

    /// The body's inputs are `arguments`, the carried values and `scan_inputs`. Returns its first `leading_count`
    /// outputs.
    Values run_iteration(Values arguments, const Values& scan_inputs, std::size_t leading_count = 0) {
        arguments.insert(arguments.end(), carried_.begin(), carried_.end());
        arguments.insert(arguments.end(), scan_inputs.begin(), scan_inputs.end());
        Values outputs = node_.run_subgraph(body_, arguments, std::to_string(iteration_++));
        if (outputs.size() < leading_count + carried_.size()) {
            throw InputError("the loop body has {} outputs, expected at least {}", outputs.size(),
                             leading_count + carried_.size());
        }
        std::ranges::copy(std::span(outputs).subspan(leading_count, carried_.size()), carried_.begin());
        const std::span new_outputs = std::span(outputs).subspan(leading_count + carried_.size());
        scan_outputs_.resize(new_outputs.size());
        for (std::size_t index = 0; index < new_outputs.size(); ++index) {
            scan_outputs_[index].push_back(new_outputs[index]);
        }
        outputs.resize(leading_count);
        return outputs;
    }

    /// `combine(index, values)` reduces the values of a scan output to one value.
    void set_outputs(auto&& combine) {
        node_.set_outputs(carried_);
        for (std::size_t index = carried_.size(); index < node_.proto().outputs.size(); ++index) {
            const std::size_t scan_index = index - carried_.size();
            node_.set_output(index, scan_index < scan_outputs_.size() ? combine(scan_index, scan_outputs_[scan_index])
                                                                      : Value{.shape = {0}});
        }
    }

private:
    NodeContext& node_;
    Graph body_;
    Values carried_;
    std::vector<Values> scan_outputs_;
    std::int64_t iteration_ = 0;
};

/// A trip count at least this large means an unbounded loop.
constexpr std::int64_t kNoTripLimit = std::numeric_limits<std::int32_t>::max();

void convert_loop(NodeContext& node) {
    const std::string name(node.has_output(0) ? node.proto().outputs[0] : node.proto().name);
    std::optional<std::int64_t> trip_count = node.interpreter().bindings().find_override(name);
    if (!trip_count && node.has_input(0)) trip_count = node.get_input_scalar(0);
    const bool is_bounded = trip_count && *trip_count < kNoTripLimit;
    Values carried;
    for (std::size_t index = 2; index < node.proto().inputs.size(); ++index) {
        carried.push_back(node.has_input(index) ? node.input(index) : make_omitted_value());
    }
    LoopUnroller unroller(node, std::move(carried));
    if (is_bounded) unroller.check_trip_count(*trip_count);

    Value condition = node.has_input(1) ? node.input(1) : make_boolean(true);
    for (std::int64_t iteration = 0; (!is_bounded || iteration < *trip_count) && get_constant_scalar(condition) != 0;
         ++iteration) {
        if (!is_bounded && !get_constant_scalar(condition)) {
            throw InputError("the trip count depends on the data; pass a typical count with {}",
                             format_dim_flags({name}));
        }
        const Value next = unroller.run_iteration({make_int64_scalar(iteration), condition}, {}, 1)[0];
        if (node.has_input(1) || !is_bounded) condition = next;
    }
    if (!get_constant_scalar(condition)) {
        node.builder().add_note(
            format_text("loop '{}' may exit early, and all {} iterations are timed; {} sets the trip count",
                        make_excerpt(node.get_name()), trip_count.value_or(0), format_dim_flags({name})));
    }
    unroller.set_outputs(
        [&](std::size_t /*index*/, const Values& values) { return node.builder().add_stack(values, 0); });
}

void convert_scan(NodeContext& node) {
    constexpr std::int64_t kOpsetWithoutBatchAxis = 9;
    if (node.opset() < kOpsetWithoutBatchAxis) {
        throw DataDependentShapeError(
            "Scan requires opset {} or later, and the model has {}; convert it with onnx.version_converter",
            kOpsetWithoutBatchAxis, node.opset());
    }
    const Values inputs = node.get_present_inputs();
    const auto scanned_count = static_cast<std::size_t>(node.get_positive_attribute("num_scan_inputs"));
    if (scanned_count > inputs.size()) {
        throw InputError("num_scan_inputs is {}, but the node has {} inputs", scanned_count, inputs.size());
    }
    const std::span scanned = std::span(inputs).last(scanned_count);
    const auto get_axis = [](const Integers& axes, std::size_t index) { return index < axes.size() ? axes[index] : 0; };
    const Integers input_axes = node.get_ints_attribute("scan_input_axes");
    const std::int64_t length = scanned[0].dim(get_axis(input_axes, 0));

    LoopUnroller unroller(node, {inputs.begin(), inputs.end() - std::ssize(scanned)});
    unroller.check_trip_count(length);
    for (std::int64_t position = 0; position < length; ++position) {
        Values slices;
        for (const Value& value : scanned) {
            const std::size_t axis = value.shape.normalize_axis(get_axis(input_axes, slices.size()));
            if (value.shape[axis] != length) {
                throw InputError("scan input {} has length {}, expected {}", slices.size(), value.shape[axis], length);
            }
            slices.push_back(node.builder().add_select(value, axis, position));
        }
        unroller.run_iteration({}, slices);
    }
    const Integers output_axes = node.get_ints_attribute("scan_output_axes");
    unroller.set_outputs([&](std::size_t index, const Values& values) {
        return node.builder().add_stack(values, get_axis(output_axes, index));
    });
}

Value make_sequence(NodeContext& node, Values tensors) {
    constexpr double kTensorsPerNode = 8;  // Copying this many tensors costs about as much as converting one node.
    node.interpreter().consume_node_budget(tensors.size() / kTensorsPerNode);
    if (std::ranges::any_of(tensors, [](const Value& tensor) { return tensor.sequence != nullptr; })) {
        throw InputError("a sequence contains another sequence; only tensors are supported");
    }
    return {.sequence = std::make_shared<const Values>(std::move(tensors))};
}

const Values& get_input_sequence(const NodeContext& node) {
    if (!node.input().sequence) {
        throw InputError("input 0 is a tensor of shape {}, expected a sequence", to_string(node.input().shape));
    }
    return *node.input().sequence;
}

/// The sequence index in input `input`. `max_index` is also the default.
std::int64_t get_sequence_index(NodeContext& node, std::size_t input, std::int64_t max_index) {
    std::int64_t position = node.has_input(input) ? node.get_input_scalar(input) : max_index;
    if (position < 0) position += std::ssize(get_input_sequence(node));
    if (position < 0 || position > max_index) {
        throw InputError("position {} is outside the range 0 to {}", position, max_index);
    }
    return position;
}

void convert_sequence_at(NodeContext& node) {
    node.set_output(
        *(get_input_sequence(node).begin() + get_sequence_index(node, 1, std::ssize(get_input_sequence(node)) - 1)));
}

void convert_sequence_insert(NodeContext& node) {
    Values tensors = get_input_sequence(node);
    tensors.insert(tensors.begin() + get_sequence_index(node, 2, std::ssize(tensors)), node.input(1));
    node.set_output(make_sequence(node, std::move(tensors)));
}

void convert_sequence_erase(NodeContext& node) {
    Values tensors = get_input_sequence(node);
    tensors.erase(tensors.begin() + get_sequence_index(node, 1, std::ssize(tensors) - 1));
    node.set_output(make_sequence(node, std::move(tensors)));
}

void convert_sequence_map(NodeContext& node) {
    LoopUnroller unroller(node, {});
    for (std::size_t position = 0; position < get_input_sequence(node).size(); ++position) {
        Values arguments = node.get_present_inputs();
        for (Value& argument : arguments) {
            if (argument.sequence && position >= argument.sequence->size()) {
                throw InputError("an input sequence has length {}, expected {}", argument.sequence->size(),
                                 get_input_sequence(node).size());
            }
            if (argument.sequence) argument = Value((*argument.sequence)[position]);
        }
        unroller.run_iteration(arguments, {});
    }
    unroller.set_outputs([&](std::size_t /*index*/, const Values& values) { return make_sequence(node, values); });
}

void convert_split_to_sequence(NodeContext& node) {
    const Value& input = node.input();
    const std::size_t axis = input.shape.normalize_axis(node.get_int_attribute("axis", 0));
    const bool has_lengths = node.has_input(1) && node.input(1).shape.rank() > 0;
    Values chunks = add_split(
        node, input, axis,
        has_lengths ? node.get_input_integers(1)
                    : make_split_lengths(node, input.shape[axis], node.has_input(1) ? node.get_input_scalar(1) : 1));
    if (!node.has_input(1) && !node.get_bool_attribute("keepdims", true)) {
        for (Value& chunk : chunks) chunk = node.builder().add_select(chunk, axis, 0);
    }
    node.set_output(make_sequence(node, std::move(chunks)));
}

void convert_concat_from_sequence(NodeContext& node) {
    node.interpreter().consume_node_budget(static_cast<double>(get_input_sequence(node).size()));
    const std::int64_t axis = node.get_int_attribute("axis", 0);
    node.set_output(node.get_bool_attribute("new_axis") ? node.builder().add_stack(get_input_sequence(node), axis)
                                                        : node.builder().add_concat(get_input_sequence(node), axis));
}

constexpr auto kControlFlowConverters = std::to_array<ConverterEntry>({
    {"ConcatFromSequence", convert_concat_from_sequence},
    {"If", convert_if},
    {"Loop", convert_loop},
    {"Optional", [](NodeContext& node) { node.set_output(node.has_input(0) ? node.input() : make_omitted_value()); }},
    {"OptionalGetElement", [](NodeContext& node) { node.set_output(node.input()); }},
    {"OptionalHasElement", [](NodeContext& node) { node.set_output(make_boolean(node.has_input(0))); }},
    {"Scan", convert_scan},
    {"SequenceAt", convert_sequence_at},
    {"SequenceConstruct", [](NodeContext& node) { node.set_output(make_sequence(node, node.get_present_inputs())); }},
    {"SequenceEmpty", [](NodeContext& node) { node.set_output(make_sequence(node, {})); }},
    {"SequenceErase", convert_sequence_erase},
    {"SequenceInsert", convert_sequence_insert},
    {"SequenceLength",
     [](NodeContext& node) { node.set_output(make_int64_scalar(std::ssize(get_input_sequence(node)))); }},
    {"SequenceMap", convert_sequence_map},
    {"SplitToSequence", convert_split_to_sequence},
});

}  // namespace

ConverterTable get_control_flow_converters() { return kControlFlowConverters; }

}  // namespace layersim::onnx
