#pragma once

#include <map>
#include <string>
#include <tuple>
#include <unordered_map>

#include "sim/importers/onnx/dimension_bindings.hpp"
#include "sim/importers/onnx/graph_builder.hpp"
#include "sim/importers/onnx/proto.hpp"

namespace layersim::onnx {

/// The values of one execution of a graph or a function body.
struct Scope {
    const Graph& graph;
    const Scope* outer = nullptr;  ///< The enclosing scope, whose values a subgraph can read.
    bool in_function = false;
    std::vector<EncodedMessage> attributes;  ///< The attributes passed to the enclosing function.
    std::string prefix;                      ///< The prefix of layer names.
    std::unordered_map<std::string_view, Value> values;
    std::unordered_map<std::string_view, std::string_view> declared_types;  ///< Filled on first use.

    [[nodiscard]] const Value* find(std::string_view name) const;
    /// The encoded TypeProto of tensor `name`; empty if the graph declares none.
    std::string_view find_declared_type(std::string_view name);
};

class NodeContext;

/// Interprets a model on shapes instead of data, and adds a layer for each run-time computation.
class Interpreter {
public:
    Interpreter(const Model& model, DimensionBindings& bindings);

    /// Imports the whole model into `builder`.
    void run_model();
    Values run_graph(Scope scope, const Values& arguments);
    /// Charges `node_count` to the budget that bounds loop unrolling and function inlining.
    void consume_node_budget(double node_count);
    void check_node_budget(double node_count) const;

    GraphBuilder& builder() { return builder_; }
    DimensionBindings& bindings() { return bindings_; }
    [[nodiscard]] std::int64_t opset() const { return model_.opset.value_or(0); }

private:
    Values run_nodes(Scope& scope);
    void run_node(const Node& node, Scope& scope);
    void convert_node(NodeContext& context);
    void call_function(const LocalFunction& function, NodeContext& context);
    void name_layers(std::size_t first, const NodeContext& context);

    const Model& model_;
    DimensionBindings& bindings_;
    GraphBuilder builder_;
    std::map<std::tuple<std::string_view, std::string_view, std::string_view>, const LocalFunction*> functions_;
    double visited_node_count_ = 0;
    int depth_ = 0;
};

/// A constant with the tensor's elements, if they were decoded.
Value import_constant(const Tensor& tensor);

}  // namespace layersim::onnx
