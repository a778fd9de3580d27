#include "sim/graph/resize.hpp"

#include "sim/support/error.hpp"

namespace layersim {
namespace {

/// Replaces the axes that do not scale with the batch.
void set_sample_shape(Extents& extents, const Shape& input) {
    const auto is_fixed = [](const Extent& extent) { return extent.per_sample == 0; };
    const Shape sample = get_sample_shape(input, static_cast<std::size_t>(std::ranges::count_if(extents, is_fixed)));
    for (std::size_t axis = 0; Extent& extent : extents) {
        if (is_fixed(extent)) extent.fixed = sample[axis++];
    }
}

/// Prepares a layer for inputs of new shapes.
void invalidate_explicit_shape(Layer& layer, const Shape& input) {
    if (!layer.shape) return;
    switch (get_explicit_shape_role(layer.operation)) {
        case ExplicitShapeRole::assertion:
        case ExplicitShapeRole::override: layer.shape.reset(); break;
        case ExplicitShapeRole::checked_attribute: break;
        case ExplicitShapeRole::optional_attribute:
        case ExplicitShapeRole::required_attribute:
            throw InputError(
                "layer '{}' has an explicit shape, so --input {} cannot apply; trace or write the network at that size",
                make_excerpt(layer.name), to_string(input));
    }
}

Network resize_input(const Network& network, const Shape& input) {
    Network result(network.info(), network.batch());
    const auto has_new_shape = [&](LayerId id) { return result.shape(id) != network.shape(id); };
    bool input_replaced = false;
    for (LayerId id = 0; id < network.size(); ++id) {
        Layer layer = network[id];
        if (!input_replaced && layer.is<InputOp>() && layer.shape) {
            set_sample_shape(*layer.shape, input);
            input_replaced = true;
        }
        if (std::ranges::any_of(layer.inputs, has_new_shape)) invalidate_explicit_shape(layer, input);
        result.add(std::move(layer));
    }
    return result;
}

}  // namespace

Network resize_network(Network network, const NetworkSizes& sizes) {
    if (!sizes.dims.empty()) {
        throw InputError("--dim {} applies only to ONNX models; use --batch, --seq-len or --input",
                         make_excerpt(sizes.dims[0].first));
    }
    const std::optional<std::int64_t> fixed_seq_len = network.info().seq_len;
    if (sizes.seq_len && sizes.seq_len != fixed_seq_len) {
        if (fixed_seq_len) {
            throw InputError("--seq-len is {}, but the sequence length is fixed at {}; trace the model at that length",
                             *sizes.seq_len, *fixed_seq_len);
        }
        throw InputError("--seq-len is {}, but the network has no sequence axis; omit --seq-len, or use --input",
                         *sizes.seq_len);
    }
    if (sizes.input) network = resize_input(network, *sizes.input);
    if (sizes.batch) network.set_batch(*sizes.batch);
    return network;
}

}  // namespace layersim
