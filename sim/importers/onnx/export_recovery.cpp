#include "sim/importers/onnx/export_recovery.hpp"

#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "sim/support/text.hpp"

namespace layersim::onnx {
namespace {

using NameSet = std::unordered_set<std::string_view>;

/// The inputs [first, last] of an operator are its parameters.
struct ParameterInputs {
    std::string_view op_type;
    std::size_t first;
    std::size_t last;
};

constexpr auto kParameterInputs = std::to_array<ParameterInputs>({
    {"BatchNormalization", 1, 4},
    {"Conv", 1, 2},
    {"ConvTranspose", 1, 2},
    {"GRU", 1, 3},
    {"Gemm", 1, 2},
    {"GroupNormalization", 1, 2},
    {"InstanceNormalization", 1, 2},
    {"LSTM", 1, 3},
    {"LayerNormalization", 1, 2},
    {"PRelu", 1, 1},
    {"RMSNormalization", 1, 1},
    {"RNN", 1, 3},
});

/// The tensors that nodes use as parameters, directly or through a transpose or a cast.
struct ParameterUses {
    NameSet of_any_rank;
    NameSet if_matrix;  ///< Right operands of a MatMul, and tables of a Gather.

    explicit ParameterUses(const Graph& graph) {
        for (const Node& node : std::views::reverse(graph.nodes)) {
            if (node.inputs.empty() || node.outputs.empty()) continue;
            const auto* slots = std::ranges::find(kParameterInputs, node.op_type, &ParameterInputs::op_type);
            if (slots != kParameterInputs.end()) {
                for (std::size_t index = slots->first; index <= slots->last && index < node.inputs.size(); ++index) {
                    of_any_rank.insert(node.inputs[index]);
                }
            } else if (node.op_type == "MatMul" || node.op_type == "Gather") {
                if_matrix.insert(node.op_type == "MatMul" ? node.inputs.back() : node.inputs.front());
            } else if (node.op_type == "Transpose" || node.op_type == "Cast" || node.op_type == "Identity") {
                for (NameSet* names : {&of_any_rank, &if_matrix}) {
                    if (names->contains(node.outputs[0])) names->insert(node.inputs[0]);
                }
            }
        }
    }

    [[nodiscard]] bool contains(const Tensor& tensor) const {
        return of_any_rank.contains(tensor.name) || (tensor.shape.rank() == 2 && if_matrix.contains(tensor.name));
    }
};

/// A floating-point input with a static shape, as a tensor without data.
std::optional<Tensor> make_parameter_candidate(const EncodedMessage& input) {
    const TensorType type = decode_type(input.bytes);
    if (!type.dimensions || type.dimensions->size() > kMaxRank || !is_floating(type.type)) return std::nullopt;
    Tensor tensor{.name = input.name, .type = type.type};
    for (const Dimension& dimension : *type.dimensions) {
        if (!dimension.size) return std::nullopt;
        tensor.shape.push_back(*dimension.size);
    }
    check_shape_size(tensor.shape);
    return tensor.shape.elements() > 1 ? std::optional(tensor) : std::nullopt;
}

bool has_parameter_name(const Tensor& tensor) {
    const std::string name = to_lower(tensor.name);
    return !name.contains("input") && contains_any(name, {"weight", "bias", "token", "embed", "gamma", "onnx::"});
}

/// A bias that is added by a node of its own.
bool is_added_vector(const Tensor& tensor, const NameSet& addends) {
    return tensor.shape.rank() == 1 && addends.contains(tensor.name);
}

NameSet collect_addends(const Graph& graph) {
    NameSet addends;
    for (const Node& node : graph.nodes) {
        if (node.op_type == "Add") addends.insert(node.inputs.begin(), node.inputs.end());
    }
    return addends;
}

bool is_conv_node(const Node& node) {
    return node.op_type == "Conv" || node.op_type == "ConvTranspose" || node.op_type == "FusedConv";
}

std::string_view get_bias_name(const Node& node) { return node.inputs.size() > 2 ? node.inputs[2] : ""; }

/// The traces that each exporter leaves when it folds a batch norm.
bool has_folding_evidence(const Node& node) {
    if (node.outputs.empty() || !(is_conv_node(node) || node.op_type == "Gemm")) return false;
    // torch.export: the node takes over the batch norm's output, which is an element of a tuple.
    if (node.rewrite_rules.contains("FuseBatchNormInto") || node.outputs[0].starts_with("getitem")) return true;
    const std::string_view bias = get_bias_name(node);
    return bias.ends_with("weight_bias") ||     // onnxscript
           bias.starts_with("onnx::Conv_") ||   // TorchScript
           bias.starts_with("ConvBnFusion") ||  // ONNX Runtime
           bias.ends_with("_fused_bn");         // tf2onnx
}

/// A convolution whose bias has lost the name that a module's own parameter has.
bool has_renamed_bias(const Node& node) {
    const std::string_view bias = get_bias_name(node);
    return is_conv_node(node) && !bias.empty() && !bias.ends_with(".bias");
}

/// Whether a convolution with a renamed bias is added to another computed tensor.
bool has_residual_connection(const Graph& graph) {
    NameSet computed;
    NameSet conv_outputs;
    for (const Node& node : graph.nodes) {
        if (node.outputs.empty() || node.op_type == "Constant") continue;
        computed.insert(node.outputs[0]);
        if (has_renamed_bias(node)) conv_outputs.insert(node.outputs[0]);
    }
    return std::ranges::any_of(graph.nodes, [&](const Node& node) {
        if (node.op_type != "Add" || node.inputs.size() != 2) return false;
        return (conv_outputs.contains(node.inputs[0]) && computed.contains(node.inputs[1])) ||
               (conv_outputs.contains(node.inputs[1]) && computed.contains(node.inputs[0]));
    });
}

}  // namespace

std::size_t restore_parameter_initializers(Graph& graph) {
    const auto is_trainable = [](const Tensor& tensor) {
        return is_floating(tensor.type) && tensor.shape.elements() > 1;
    };
    if (graph.inputs.size() < 2 || std::ranges::any_of(graph.initializers, is_trainable)) return 0;
    NameSet initializer_names;
    for (const Tensor& tensor : graph.initializers) initializer_names.insert(tensor.name);
    std::vector<Tensor> candidates;
    for (const EncodedMessage& input : std::span(graph.inputs).subspan(1)) {
        if (initializer_names.contains(input.name)) continue;
        if (const std::optional<Tensor> tensor = make_parameter_candidate(input)) candidates.push_back(*tensor);
    }
    const ParameterUses uses(graph);
    if (std::ranges::none_of(candidates, [&](const Tensor& tensor) { return uses.contains(tensor); })) return 0;

    const NameSet addends = collect_addends(graph);
    std::erase_if(candidates, [&](const Tensor& tensor) {
        return !uses.contains(tensor) && !has_parameter_name(tensor) && !is_added_vector(tensor, addends);
    });
    graph.initializers.append_range(candidates);
    return candidates.size();
}

void mark_folded_batch_norms(Graph& graph) {
    bool has_norm = false;
    for (Node& node : graph.nodes) {
        node.has_folded_batch_norm = has_folding_evidence(node);
        has_norm |= node.has_folded_batch_norm || node.op_type.contains("Norm");
    }
    // Other tools leave no trace, but a residual network is almost never trained without normalization.
    if (has_norm || std::ranges::none_of(graph.nodes, has_renamed_bias) || !has_residual_connection(graph)) return;
    for (Node& node : graph.nodes) node.has_folded_batch_norm = has_renamed_bias(node);
}

}  // namespace layersim::onnx
