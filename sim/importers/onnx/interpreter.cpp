#include "sim/importers/onnx/interpreter.hpp"

#include <cmath>

#include "sim/importers/onnx/converters/converters.hpp"
#include "sim/importers/onnx/node_context.hpp"
#include "sim/support/error.hpp"

namespace layersim::onnx {
namespace {

constexpr double kMaxUnrolledNodes = 500'000;
constexpr int kMaxDepth = 32;

/// An error whose message already names the node.
struct NodeError : InputError {
    using InputError::InputError;
};

std::string_view get_node_name(const Node& node) {
    return node.name.empty() && !node.outputs.empty() ? node.outputs[0] : node.name;
}

/// The cost of a large node in typical nodes, so that the node budget also bounds a loop over large nodes.
double compute_extra_node_cost(const Node& node) {
    constexpr std::size_t kTypicalNodeBytes = 1024;
    constexpr std::size_t kBytesPerTensor = 64;
    std::size_t bytes = 0;
    for (const auto* names : {&node.inputs, &node.outputs}) {
        for (const std::string_view name : *names) bytes += kBytesPerTensor + name.size();
    }
    for (const EncodedMessage& attribute : node.attributes) bytes += sizeof(EncodedMessage) + attribute.bytes.size();
    return std::floor(static_cast<double>(bytes) / kTypicalNodeBytes);
}

bool is_matmul_like(const Layer& layer) { return layer.is<ConvOp, LinearOp, MatmulOp, AttentionOp, RecurrentOp>(); }

void set_folded_batch_norm(std::span<Layer> layers) {
    for (Layer& layer : layers) {
        if (auto* conv = std::get_if<ConvOp>(&layer.operation)) conv->folded_batch_norm = true;
        if (auto* linear = std::get_if<LinearOp>(&layer.operation)) linear->folded_batch_norm = true;
    }
}

bool is_ready(const Node& node, const Scope& scope) {
    return std::ranges::all_of(node.inputs, [&](std::string_view name) { return name.empty() || scope.find(name); });
}

/// A topological order. The format requires one, but graph editing tools do not always preserve it.
std::vector<std::size_t> sort_nodes(std::span<const Node> nodes) {
    std::unordered_map<std::string_view, std::size_t> producers;
    for (std::size_t index = 0; index < nodes.size(); ++index) {
        for (const std::string_view output : nodes[index].outputs) producers.emplace(output, index);
    }
    producers.erase("");
    std::vector<std::pair<std::size_t, std::size_t>> edges;
    for (std::size_t index = 0; index < nodes.size(); ++index) {
        for (const std::string_view input : nodes[index].inputs) {
            if (const auto found = producers.find(input); found != producers.end()) {
                edges.emplace_back(found->second, index);
            }
        }
    }
    TopologicalOrder order = sort_topologically(nodes.size(), edges);
    if (order.cycle_node) {
        throw NodeError("the graph has a cycle through node '{}'; export the model again",
                        make_excerpt(get_node_name(nodes[*order.cycle_node])));
    }
    return std::move(order.nodes);
}

/// Sets each output to its declared shape. Returns false if output 0 has none.
bool set_declared_outputs(NodeContext& context, const Operation& operation) {
    Values inputs = context.get_present_inputs();
    std::erase_if(inputs, [](const Value& input) { return input.is_empty(); });
    for (std::size_t index = 0; index < context.proto().outputs.size(); ++index) {
        const std::optional<Value> declared = context.find_declared_output(index);
        if (!declared && index == 0) return false;
        if (!declared) continue;
        const bool first = index == 0 && !inputs.empty();
        context.set_output(index, first
                                      ? context.builder().add_layer(operation, inputs, declared->shape, declared->type)
                                      : context.make_auxiliary_output(declared->shape, declared->type));
    }
    return true;
}

void convert_unknown_operator(NodeContext& context) {
    const Node& node = context.proto();
    const std::string name =
        is_standard_domain(node.domain) ? std::string(node.op_type) : format_text("{}.{}", node.domain, node.op_type);
    if (set_declared_outputs(context, UnknownOp{name}) || !context.has_output(0)) return;
    if (!context.unbound_axes().empty()) {
        throw InputError("the operator is unknown, and its output has unbound symbolic dimensions; pass {}",
                         format_dim_flags(context.unbound_axes()));
    }
    throw InputError(
        "the operator is unknown, and output '{0}' has no declared shape; declare it in the graph's value_info, or "
        "pass its dimensions at the model's batch size as --dim '{0}.0=N' --dim '{0}.1=N' and so on",
        make_excerpt(node.outputs[0]));
}

}  // namespace

const Value* Scope::find(std::string_view name) const {
    for (const Scope* scope = this; scope != nullptr; scope = scope->outer) {
        if (const auto found = scope->values.find(name); found != scope->values.end()) return &found->second;
    }
    return nullptr;
}

std::string_view Scope::find_declared_type(std::string_view name) {
    if (declared_types.empty()) {
        for (const auto* list : {&graph.outputs, &graph.value_infos}) {
            for (const EncodedMessage& declared : *list) declared_types.emplace(declared.name, declared.bytes);
        }
    }
    const auto found = declared_types.find(name);
    return found == declared_types.end() ? "" : found->second;
}

Value import_constant(const Tensor& tensor) {
    const Value value{.shape = tensor.shape, .type = tensor.type};
    return tensor.numbers ? make_constant(value, *tensor.numbers) : value;
}

Interpreter::Interpreter(const Model& model, DimensionBindings& bindings) : model_(model), bindings_(bindings) {
    for (const LocalFunction& function : model.functions) {
        functions_[{function.domain, function.name, function.overload}] = &function;
    }
    builder_.layers.reserve(model.graph.nodes.size());
}

void Interpreter::run_model() {
    Scope scope{.graph = model_.graph};
    for (const GraphInput& input : bindings_.inputs()) {
        try {
            scope.values[input.name] = builder_.add_input(input.name, input.shape, input.type, input.batch_axis);
        } catch (const InputError& error) {
            throw InputError("input '{}': {}", make_excerpt(input.name), error.what());
        }
    }
    for (const Value& output : run_nodes(scope)) {
        for (const Value& tensor : output.sequence ? std::span(*output.sequence) : std::span(&output, 1)) {
            if (tensor.layer) builder_.outputs.push_back(*tensor.layer);
        }
    }
}

Values Interpreter::run_graph(Scope scope, const Values& arguments) {
    if (depth_ == kMaxDepth) throw InputError("functions and subgraphs are nested more than {} deep", kMaxDepth);
    for (std::size_t index = 0; index < std::min(arguments.size(), scope.graph.inputs.size()); ++index) {
        scope.values.emplace(scope.graph.inputs[index].name, arguments[index]);
    }
    ++depth_;
    Values outputs = run_nodes(scope);
    --depth_;
    return outputs;
}

void Interpreter::consume_node_budget(double node_count) {
    check_node_budget(node_count);
    visited_node_count_ += node_count;
}

void Interpreter::check_node_budget(double node_count) const {
    if (visited_node_count_ + node_count > kMaxUnrolledNodes) {
        throw InputError("with loops and functions unrolled, the model exceeds the limit of {:.0f} nodes",
                         kMaxUnrolledNodes);
    }
}

Values Interpreter::run_nodes(Scope& scope) {
    const Graph& graph = scope.graph;
    consume_node_budget(1.0 + graph.nodes.size() + graph.outputs.size() + (depth_ > 0 ? graph.initializers.size() : 0));
    scope.values.reserve(graph.initializers.size() + graph.nodes.size());
    for (const Tensor& tensor : graph.initializers) {
        const bool trainable = !is_index_or_mask(tensor.type) && tensor.shape.elements() > 1;
        const Value value = import_constant(tensor);
        scope.values[tensor.name] =
            trainable || !value.numbers ? builder_.add_initializer(tensor.name, value, trainable) : value;
    }
    std::span<const Node> remaining = graph.nodes;
    for (; !remaining.empty() && is_ready(remaining[0], scope); remaining = remaining.subspan(1)) {
        run_node(remaining[0], scope);
    }
    if (!remaining.empty()) {
        for (const std::size_t index : sort_nodes(remaining)) run_node(remaining[index], scope);
    }

    Values outputs;
    for (const EncodedMessage& output : graph.outputs) {
        const Value* value = scope.find(output.name);
        if (value == nullptr) throw InputError("graph output '{}' has no producer", make_excerpt(output.name));
        outputs.push_back(*value);
    }
    return outputs;
}

void Interpreter::run_node(const Node& node, Scope& scope) {
    try {
        if (depth_ > 0) consume_node_budget(compute_extra_node_cost(node));
        NodeContext context(*this, node, scope, get_node_name(node));
        const std::size_t first = builder_.layers.size();
        convert_node(context);
        if (node.has_folded_batch_norm) set_folded_batch_norm(std::span(builder_.layers).subspan(first));
        name_layers(first, context);
    } catch (const NodeError&) {
        throw;
    } catch (const InputError& error) {
        throw NodeError("node '{}' ({}): {}", make_excerpt(scope.prefix + std::string(get_node_name(node))),
                        make_excerpt(node.op_type), error.what());
    }
}

void Interpreter::convert_node(NodeContext& context) {
    const Node& node = context.proto();
    const Converter converter = find_converter(node.domain, node.op_type);
    if (converter == nullptr) {
        const auto function = functions_.find({node.domain, node.op_type, node.overload});
        return function == functions_.end() ? convert_unknown_operator(context)
                                            : call_function(*function->second, context);
    }
    try {
        converter(context);
    } catch (const DataDependentShapeError&) {
        if (!set_declared_outputs(context, CopyOp{CopyOp::Kind::gather})) throw;
    }
}

void Interpreter::call_function(const LocalFunction& function, NodeContext& context) {
    Scope scope{.graph = function.body,
                .in_function = true,
                .attributes = context.resolve_attributes(),
                .prefix = context.get_name() + "/"};
    scope.attributes.insert(scope.attributes.end(), function.default_attributes.begin(),
                            function.default_attributes.end());
    Values arguments(function.body.inputs.size(), make_omitted_value());
    for (std::size_t index = 0; index < arguments.size(); ++index) {
        if (context.has_input(index)) arguments[index] = context.input(index);
    }
    context.set_outputs(run_graph(std::move(scope), arguments));
}

/// If a node adds several layers, each name gets the layer's type as a suffix, except that of a single matmul-like
/// layer.
void Interpreter::name_layers(std::size_t first, const NodeContext& context) {
    const auto new_layers = std::span(builder_.layers).subspan(first);
    const auto is_unnamed = [](const Layer& layer) { return layer.name.empty(); };
    const bool has_several_layers = std::ranges::count_if(new_layers, is_unnamed) > 1;
    const bool has_one_matmul = std::ranges::count_if(new_layers, is_matmul_like) == 1;
    for (Layer& layer : new_layers) {
        if (!is_unnamed(layer)) continue;
        layer.name = context.get_name();
        if (has_several_layers && !(has_one_matmul && is_matmul_like(layer))) {
            layer.name.append("/").append(get_type_name(layer.operation));
        }
    }
}

}  // namespace layersim::onnx
