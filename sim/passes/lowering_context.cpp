#include "sim/passes/lowering_context.hpp"

#include "models/op_cost.hpp"
#include "sim/graph/parameters.hpp"

namespace layersim {
namespace {

constexpr bool is_autocast_eligible(DataType type) { return type == DataType::fp32 || is_half(type); }

bool has_layer(const Network& network, auto predicate) {
    for (LayerId id = 0; id < network.size(); ++id) {
        if (predicate(network[id])) return true;
    }
    return false;
}

bool is_backward_layer(const Layer& layer) { return layer.pass != LayerPass::forward; }
bool has_own_autocast(const Layer& layer) { return layer.autocast.has_value(); }

}  // namespace

LoweringContext::LoweringContext(const Network& network, std::span<const Shape> shapes, const PassOptions& options,
                                 Program& program)
    : network(network),
      shapes(shapes),
      options(options),
      program(program),
      is_recorded(network.info().recorded_step),
      is_training(is_recorded ? has_layer(network, is_backward_layer) : options.training),
      outputs(network.size()),
      has_mixed_types_(options.numerics.autocast || has_layer(network, has_own_autocast)) {}

const Layer& LoweringContext::begin_layer(LayerId id) {
    layer_id_ = id;
    layer_ = &network[id];
    return *layer_;
}

std::vector<TensorId>& LoweringContext::collect_inputs() {
    input_buffer_.clear();
    for (const LayerId input : layer_->inputs) input_buffer_.push_back(outputs[input]);
    return input_buffer_;
}

Layout LoweringContext::get_layout() const {
    if (get_input_shape().rank() < 4) return Layout::nchw;
    const bool channels_last = (options.layout == Layout::nhwc) != layer_->other_layout_in[options.layout];
    return channels_last ? Layout::nhwc : Layout::nchw;
}

Pass LoweringContext::get_pass() const {
    if (layer_->pass == LayerPass::backward_filter) return Pass::backward_filter;
    return layer_->pass == LayerPass::forward ? Pass::forward : Pass::backward_data;
}

Elementwise::Access LoweringContext::get_access() const {
    using enum Elementwise::Access;
    if (layer_->transposed_in[options.layout]) return transposed;
    return layer_->strided_in[options.layout] ? strided : contiguous;
}

std::optional<DataType> LoweringContext::get_autocast_type() const {
    if (!layer_->autocast) return numerics().autocast;
    return layer_->autocast == DataType::fp32 ? std::nullopt : layer_->autocast;
}

DataType LoweringContext::get_output_type(AutocastPolicy policy) const {
    if (layer_->dtype) return *layer_->dtype;
    // Code that disables autocast converts its inputs to the model's type.
    if (!has_mixed_types_ || layer_->autocast == DataType::fp32) return numerics().activations;
    const std::optional<DataType> autocast = get_autocast_type();
    if (policy == AutocastPolicy::lower_precision) return autocast.value_or(numerics().activations);
    if (policy == AutocastPolicy::fp32 && autocast) return DataType::fp32;
    // As in PyTorch, a scalar does not promote the result.
    std::optional<DataType> half_type;
    for (const LayerId input : layer_->inputs) {
        const DataType type = program[outputs[input]].type;
        if (type == DataType::fp32 && shapes[input].rank() > 0) return type;
        if (is_half(type)) half_type = type;
    }
    return half_type.value_or(numerics().activations);
}

DataType LoweringContext::get_gemm_weight_type() const {
    return layer_->weight_dtype.value_or(numerics().gemm_weights.value_or(layer_->dtype.value_or(numerics().weights)));
}

DataType LoweringContext::get_compute_type(DataType requested, DataType operands, DataType weights) const {
    if (requested == DataType::tf32 && operands == DataType::fp32) return requested;
    const bool is_quantized = get_element_bytes(weights) <= 1 || (options.training && !layer_->weight_dtype);
    // A checkpoint may mix FP4 layers with 8-bit ones.
    if (requested == DataType::int4 && is_quantized) return weights;
    if (get_element_bytes(requested) == 1 && is_quantized) return requested;
    return operands == DataType::fp64 || operands > DataType::int8 ? DataType::fp32 : operands;
}

TensorId LoweringContext::add_autocast(TensorId tensor, DataType type) {
    if (!has_mixed_types_ || tensor == kNone) return tensor;
    if (!is_autocast_eligible(program[tensor].type) || !is_autocast_eligible(type)) return tensor;
    program.origin.role = InstructionRole::cast;
    const TensorId cast = program.add_cast(tensor, type);
    program.origin.role = InstructionRole::primary;
    return cast;
}

TensorId LoweringContext::add_weight(double elements, DataType type, bool trainable) {
    if (elements == 0) return kNone;
    const bool requires_grad = trainable && options.training && !is_recorded;
    // A tied weight is the earlier one of its size, and both layers accumulate into one gradient.
    if (requires_grad && layer_->shares_weights) {
        if (const auto tied = weights_by_size_.find(elements); tied != weights_by_size_.end()) return tied->second;
    }
    const TensorId id = program.add_persistent(elements, type, MemoryKind::weights);
    program[id].requires_grad = requires_grad;
    program[id].materialized = !layer_->shares_weights;
    if (requires_grad) weights_by_size_.emplace(elements, id);
    return id;
}

LayerWeights LoweringContext::add_weights(DataType weight_type) {
    const ParameterCounts counts = count_parameters(network, layer_id_);
    const std::size_t weight_input_count = layer_->shares_weights ? layer_->inputs.size() - 1 : 0;
    const bool bias_is_input = weight_input_count > 1 && counts.biases > 0;
    add_weight(counts.buffers, numerics().weights, false);
    // The tensor of a quantized weight also holds its scales.
    const double storage_ratio =
        layer_->bytes_per_weight ? *layer_->bytes_per_weight / get_element_bytes(weight_type) : 1;
    return {weight_input_count > 0 ? get_input(1) : add_weight(counts.weights * storage_ratio, weight_type, true),
            bias_is_input ? get_input(2) : add_weight(counts.biases, numerics().weights, true)};
}

TensorId LoweringContext::add_operator(const Operator& op, TensorIds reads, DataType output_type) {
    StaticVector<TensorId, 4> operands;
    for (const TensorId id : reads) {
        if (id != kNone) operands.push_back(id);
    }
    // A recorded backward layer has the shape of its forward layer, which is not what it writes.
    const bool is_gradient = is_recorded && get_pass() != Pass::forward;
    const double elements =
        is_gradient ? compute_op_cost(op).output_bytes / get_element_bytes(op.type) : output_shape().elements();
    const TensorId output = program.add_tensor(elements, output_type);
    program.add(op, Derivative::by_operator, {operands.data(), operands.size()}, {output});
    return output;
}

void LoweringContext::extend_lifetime(TensorId tensor, LayerId last_layer) {
    LayerId& referenced_until = program[program[tensor].storage].referenced_until;
    referenced_until = std::max(referenced_until, last_layer);
}

}  // namespace layersim
