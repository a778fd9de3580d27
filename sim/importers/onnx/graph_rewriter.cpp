#include "sim/importers/onnx/graph_rewriter.hpp"

#include <utility>

namespace layersim::onnx {

GraphRewriter::GraphRewriter(GraphBuilder& builder) : builder_(builder), consumer_counts_(builder.layers.size()) {
    for (const LayerId output : builder.outputs) ++consumer_counts_[output];
    for (LayerId id = size(); id-- > 0;) {
        if (consumer_counts_[id] == 0) continue;
        for (const LayerId input : (*this)[id].inputs) ++consumer_counts_[input];
    }
}

bool GraphRewriter::is_pointwise(LayerId id, Function function) const {
    const auto* pointwise = (*this)[id].as<PointwiseOp>();
    return pointwise != nullptr && pointwise->function == function;
}

bool GraphRewriter::is_view(LayerId id, ViewOp::Kind kind) const {
    const auto* view = (*this)[id].as<ViewOp>();
    return view != nullptr && view->kind == kind;
}

bool GraphRewriter::is_scaling(LayerId id) const {
    return (is_pointwise(id, Function::mul) || is_pointwise(id, Function::div)) && (*this)[id].inputs.size() == 1;
}

bool GraphRewriter::is_weight(LayerId id) const {
    return (*this)[is_view(id, ViewOp::Kind::slice) ? input(id) : id].is<WeightOp>();
}

void GraphRewriter::replace_layer(LayerId id, Operation operation, std::vector<LayerId> inputs) {
    (*this)[id].operation = std::move(operation);
    (*this)[id].shape.reset();
    set_inputs(id, std::move(inputs));
}

void GraphRewriter::set_inputs(LayerId id, std::vector<LayerId> inputs) {
    for (const LayerId input : inputs) ++consumer_counts_[input];
    release_inputs(std::exchange((*this)[id].inputs, std::move(inputs)));
}

void GraphRewriter::skip_identity_inputs(LayerId id) {
    const auto is_identity = [&](LayerId input) { return is_view(input, ViewOp::Kind::identity); };
    if (std::ranges::none_of((*this)[id].inputs, is_identity)) return;
    std::vector<LayerId> inputs = (*this)[id].inputs;
    for (LayerId& source : inputs) {
        if (is_identity(source)) source = input(source);
    }
    set_inputs(id, std::move(inputs));
}

void GraphRewriter::release_inputs(std::vector<LayerId> ids) {
    while (!ids.empty()) {
        const LayerId id = ids.back();
        ids.pop_back();
        if (--consumer_counts_[id] == 0) ids.insert(ids.end(), (*this)[id].inputs.begin(), (*this)[id].inputs.end());
    }
}

}  // namespace layersim::onnx
