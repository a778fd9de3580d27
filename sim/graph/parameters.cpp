#include "sim/graph/parameters.hpp"

namespace layersim {

ParameterCounts count_parameters(const Network& network, LayerId id) {
    const Layer& layer = network[id];
    const Shape& input = network.shape(layer.inputs.empty() ? id : layer.inputs[0]);
    return std::visit(
        [&](const auto& op) {
            if constexpr (requires { op.count_parameters(input); }) return op.count_parameters(input);
            return ParameterCounts{};
        },
        layer.operation);
}

ParameterCounts count_parameters(const Network& network) {
    ParameterCounts total;
    for (LayerId id = 0; id < network.size(); ++id) {
        const Layer& layer = network[id];
        if (layer.shares_weights || layer.pass != LayerPass::forward) continue;
        const ParameterCounts counts = count_parameters(network, id);
        const auto repeat_count = static_cast<double>(layer.count);
        total.weights += repeat_count * counts.weights;
        total.biases += repeat_count * counts.biases;
        total.buffers += repeat_count * counts.buffers;
    }
    return total;
}

}  // namespace layersim
