#include "sim/importers/pytorch/recording.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <ranges>
#include <utility>

#include "sim/graph/shape_inference.hpp"
#include "sim/graph/stride_propagation.hpp"
#include "sim/importers/pytorch/layer_names.hpp"
#include "sim/support/error.hpp"

namespace layersim {
namespace {

using Role = TorchTensor::Role;
constexpr std::array kLayouts{Layout::nchw, Layout::nhwc};

/// The type of the first floating-point parameter, or else of the first floating-point tensor.
DataType get_default_type(const Recording& recording) {
    for (const bool parameters_only : {true, false}) {
        for (const TorchTensor& tensor : recording.tensors) {
            if (is_floating(tensor.type) && (!parameters_only || tensor.role == Role::parameter)) return tensor.type;
        }
    }
    return DataType::fp32;
}

/// Each dimension as a linear function of the batch size, if the coefficients are integers.
std::optional<Extents> fit_extents(const Shape& small, std::int64_t small_batch, const Shape& large,
                                   std::int64_t large_batch) {
    if (small.rank() != large.rank()) return std::nullopt;
    const std::int64_t batch_difference = std::max<std::int64_t>(1, large_batch - small_batch);
    Extents extents;
    for (std::size_t axis = 0; axis < small.rank(); ++axis) {
        const std::int64_t size_difference = large[axis] - small[axis];
        if (size_difference < 0 || size_difference % batch_difference != 0) return std::nullopt;
        extents.push_back({.fixed = small[axis] - size_difference / batch_difference * small_batch,
                           .per_sample = size_difference / batch_difference});
    }
    return extents;
}

bool is_view(const TorchLayers& layers) { return layers.size() == 1 && is_one_of<ViewOp>(layers[0].operation); }

/// A FLOP count as a linear function of the batch size. One that is not linear is exact at the example's batch size.
Extent fit_flops(double small_flops, std::int64_t small_batch, double large_flops, std::int64_t large_batch) {
    if (!std::isfinite(small_flops + large_flops) || small_flops < 0 || small_flops > kMaxElements) {
        throw InputError("the FLOP formula returns {:g}, outside the range 0 to 2^53", small_flops);
    }
    const double slope = (large_flops - small_flops) / std::max<double>(1, large_batch - small_batch);
    const auto per_sample =
        static_cast<std::int64_t>(std::clamp(slope, 0.0, small_flops / std::max<double>(1, small_batch)));
    return {.fixed = static_cast<std::int64_t>(small_flops) - per_sample * small_batch, .per_sample = per_sample};
}

bool enables_autocast(const ModuleCall& call) { return call.autocast && is_half(*call.autocast); }

/// Whether the network has attention: a fused layer, or a softmax between two matmuls of activations.
bool has_attention(const Network& network) {
    enum class Source : std::uint8_t { other, scores, probabilities };
    std::vector<Source> sources(network.size());
    for (LayerId id = 0; id < network.size(); ++id) {
        const Layer& layer = network[id];
        Source input = Source::other;
        for (const LayerId producer : layer.inputs) input = std::max(input, sources[producer]);
        if (layer.is<AttentionOp>() || (layer.is<MatmulOp>() && input == Source::probabilities)) return true;
        if (layer.is<MatmulOp>()) sources[id] = Source::scores;
        if (layer.is<SoftmaxOp>() && input == Source::scores) sources[id] = Source::probabilities;
        if (layer.is<PointwiseOp, ViewOp, CopyOp, ConcatOp>()) sources[id] = input;
    }
    return false;
}

/// The state of a recorded tensor while the network is built.
struct TensorState {
    Extents extents;
    std::optional<DataType> pinned_type;
    std::array<StridedShape, kLayouts.size()> strides;
    std::optional<LayerId> layer;
    const TorchTensor* view_base = nullptr;  ///< The tensor whose storage this one aliases.
    const ModuleCall* last_consumer = nullptr;
    bool is_used = false;
    bool is_cache = false;
    bool is_owned = false;  ///< A parameter that a layer already owns.
};

/// Builds the network at the probe's batch size, where no batch axis has size 1, so all strides are significant.
class NetworkBuilder {
public:
    NetworkBuilder(const std::string& name, const Recording& example, const Recording& probe)
        : example_(example),
          probe_(probe),
          network_({.name = name,
                    .dtype = get_default_type(example),
                    .compiled = probe.is_compiled,
                    .cuda_graphs = probe.uses_cuda_graphs,
                    .notes = probe.notes},
                   probe.batch),
          names_(probe.calls) {
        const DataType probe_type = get_default_type(probe);
        for (std::size_t index = 0; index < probe.tensors.size(); ++index) {
            const TorchTensor& small = example.tensors[index];
            const TorchTensor& large = probe.tensors[index];
            check_shape_size(large.shape);
            TensorState& state = states_.emplace_back();
            state.extents = fit_extents(small.shape, example.batch, large.shape, probe.batch).value_or(Extents{});
            if (small.type != default_type_ || large.type != probe_type) state.pinned_type = small.type;
            const bool follows_layout = large.role == Role::input || large.role == Role::parameter;
            const StridedShape contiguous = StridedShape::make_contiguous(large.shape);
            state.strides = {contiguous, follows_layout ? StridedShape::make_channels_last(large.shape) : contiguous};
        }
        mark_used_tensors();
        mark_cache_tensors();
    }

    Network build() && {
        for (const TorchTensor& tensor : probe_.tensors) {
            if (tensor.role == Role::input && get_state(&tensor).is_used) get_or_add_layer(&tensor);
        }
        for (const ModuleCall& call : probe_.calls) {
            current_call_ = &call;
            try {
                add_call(call);
            } catch (const InputError& error) {
                throw InputError("{} in module '{}': {}", call.name, make_excerpt(call.module), error.what());
            }
        }
        current_call_ = nullptr;
        for (const TorchTensor& tensor : probe_.tensors) {
            if (tensor.role == Role::parameter && !get_state(&tensor).is_owned) get_or_add_layer(&tensor);
        }
        network_.info().transformer = has_attention(network_);
        return std::move(network_);
    }

private:
    TensorState& get_state(const TorchTensor* tensor) {
        return states_[static_cast<std::size_t>(tensor - probe_.tensors.data())];
    }

    /// Adds `layer` to the checkpoint and autocast regions of the call that is being converted.
    LayerId append_layer(Layer layer) {
        if (current_call_ != nullptr) {
            layer.checkpoint = current_call_->checkpoint;
            if (!layer.inputs.empty()) layer.autocast = current_call_->autocast;
        }
        return network_.add(std::move(layer));
    }

    void mark_used_tensors() {
        for (const TorchTensor* output : probe_.outputs) get_state(output).is_used = true;
        for (const ModuleCall& call : std::views::reverse(probe_.calls)) {
            const auto is_tensor_used = [&](const TorchTensor* tensor) { return get_state(tensor).is_used; };
            if (is_view(convert_torch_call(call)) && std::ranges::none_of(call.outputs, is_tensor_used)) continue;
            for (const TorchTensor* input : call.collect_tensors()) {
                get_state(input).is_used = true;
                if (get_state(input).last_consumer == nullptr) get_state(input).last_consumer = &call;
            }
        }
    }

    /// A view may add no layer, so the tensor that owns its storage is marked too.
    void mark_cache_tensors() {
        for (const TorchTensor* output : probe_.cache_outputs) get_state(output).is_cache = true;
        for (const ModuleCall& call : std::views::reverse(probe_.calls)) {
            const auto is_cache = [&](const TorchTensor* tensor) { return get_state(tensor).is_cache; };
            if (std::ranges::any_of(call.outputs, is_cache) && is_view(convert_torch_call(call))) {
                get_state(call.get_tensor(0)).is_cache = true;
            }
        }
    }

    /// Inputs, parameters and constants are added to the network at their first use.
    LayerId get_or_add_layer(const TorchTensor* tensor) {
        TensorState& state = get_state(tensor);
        if (!state.layer) {
            const WeightOp weight{.trainable = tensor->role == Role::parameter};
            state.layer =
                append_layer({.name = names_.make_unique_name(tensor->name.empty() ? "constant" : tensor->name),
                              .operation = tensor->role == Role::input ? Operation(InputOp{}) : weight,
                              .shape = state.extents,
                              .dtype = state.pinned_type,
                              .shares_weights = std::exchange(state.is_owned, true)});
        }
        return *state.layer;
    }

    void add_call(const ModuleCall& call) {
        TorchLayers layers = convert_torch_call(call);
        if (call.flops != 0 && layers.size() == 1) set_flops(layers.front().operation, call);
        if (call.outputs.empty()) {
            if (!layers.empty()) add_side_effect(call, layers.front());
            return;
        }
        for (const TorchTensor* output : call.outputs) {
            if (is_view(layers)) {
                if (get_state(output).is_used) add_layer(call, layers.front(), output);
            } else if (output == call.outputs.front()) {
                for (const TorchLayer& torch_layer : layers) add_layer(call, torch_layer, output);
            } else if (get_state(output).is_used) {  // Indices, statistics or a final state.
                add_layer(call, {.operation = ViewOp{.kind = ViewOp::Kind::slice}, .inputs = {call.outputs.front()}},
                          output);
            }
        }
        if (call.is_in_place() && !is_view(layers) && call.find_tensor(0) != nullptr) propagate_view_write(call);
    }

    void set_flops(Operation& operation, const ModuleCall& call) const {
        const ModuleCall& example_call = example_.calls[static_cast<std::size_t>(&call - probe_.calls.data())];
        if (auto* unknown = std::get_if<UnknownOp>(&operation)) {
            unknown->flops = fit_flops(example_call.flops, example_.batch, call.flops, probe_.batch);
        }
    }

    /// An operator without outputs mutates its arguments.
    void add_side_effect(const ModuleCall& call, const TorchLayer& torch_layer) {
        const auto* unknown = std::get_if<UnknownOp>(&torch_layer.operation);
        const UnknownOp effect = unknown != nullptr ? *unknown : UnknownOp{call.name};
        Layer layer{.name = names_.make_layer_name(call.module, effect), .operation = effect, .shape = Extents{}};
        for (const TorchTensor* input : torch_layer.inputs) layer.inputs.push_back(get_or_add_layer(input));
        append_layer(std::move(layer));
    }

    /// After an in-place write to a view, later consumers of the base tensor depend on that write.
    void propagate_view_write(const ModuleCall& call) {
        const TensorState& target = get_state(call.get_tensor(0));
        TensorState& written = get_state(call.outputs.front());
        written.strides = target.strides;
        written.view_base = target.view_base;
        if (target.view_base == nullptr || !written.layer) return;
        const bool is_output = std::ranges::count(probe_.outputs, target.view_base) > 0;
        if (!is_output && !std::less{}(&call, get_state(target.view_base).last_consumer)) return;
        const LayerId base = get_or_add_layer(target.view_base);
        get_state(target.view_base).layer = append_layer({.name = names_.make_layer_name(call.module, ViewOp{}),
                                                          .operation = ViewOp{},
                                                          .inputs = {base, get_or_add_layer(call.outputs.front())}});
    }

    void add_layer(const ModuleCall& call, TorchLayer torch_layer, const TorchTensor* output) {
        if (output->shape.elements() == 0) return;
        if (torch_layer.reads_previous_output) torch_layer.inputs = {output};
        if (is_no_op(torch_layer, output)) torch_layer.operation = ViewOp{};
        const auto kernels = propagate_in_both_layouts(torch_layer, output);
        Layer layer{.operation = torch_layer.operation,
                    .dtype = get_output_type(call, torch_layer, output),
                    .other_layout_in = {kernels[0].other_layout, kernels[1].other_layout}};
        set_access(layer, kernels[0].access, kernels[1].access);
        for (std::size_t index = 0; index < torch_layer.inputs.size(); ++index) {
            layer.inputs.push_back(get_restrided_layer(call, torch_layer.inputs[index],
                                                       {kernels[0].inputs[index], kernels[1].inputs[index]}));
        }
        if (layer.is<EmbeddingBagOp>()) scale_indices_with_bags(layer, call, torch_layer.inputs.front(), output);
        TensorState& result = get_state(output);
        layer.is_cache = result.is_cache;
        result.strides = {kernels[0].output, kernels[1].output};
        if (const auto* view = layer.as<ViewOp>()) {
            const TorchTensor* source = get_state(torch_layer.inputs.front()).view_base;
            result.view_base = source != nullptr ? source : torch_layer.inputs.front();
            result.layer = layer.inputs.front();
            if (view->kind == ViewOp::Kind::identity) return;
        }
        attach_weights(layer, torch_layer.weights);
        set_explicit_shape(layer, call, output);
        layer.name = names_.make_layer_name(call.module, layer.operation, torch_layer.weights);
        result.layer = append_layer(std::move(layer));
    }

    /// Under autocast, the recorded type of a computed result is not the one that PyTorch would give it.
    std::optional<DataType> get_output_type(const ModuleCall& call, const TorchLayer& torch_layer,
                                            const TorchTensor* output) {
        const auto* pointwise = std::get_if<PointwiseOp>(&torch_layer.operation);
        const bool is_cast = pointwise != nullptr && pointwise->function == PointwiseOp::Function::cast;
        const bool is_computed = !is_cast && !torch_layer.inputs.empty() && is_floating(output->type);
        return enables_autocast(call) && is_computed ? std::nullopt : get_state(output).pinned_type;
    }

    /// A flat list of indices has no batch axis, so the probe keeps its length while the number of bags grows.
    void scale_indices_with_bags(Layer& layer, const ModuleCall& call, const TorchTensor* indices,
                                 const TorchTensor* output) {
        const TensorState& state = get_state(indices);
        if (scales_with_batch(state.extents) || !scales_with_batch(get_state(output).extents)) return;
        const auto count = static_cast<std::int64_t>(indices->shape.elements());
        layer.inputs.front() =
            append_layer({.name = names_.make_unique_name(call.module + ".indices"),
                          .operation = ViewOp{.kind = ViewOp::Kind::slice},
                          .inputs = {layer.inputs.front()},
                          .shape = Extents{{.fixed = count % example_.batch, .per_sample = count / example_.batch}},
                          .dtype = state.pinned_type});
    }

    /// Whether the layer is a cast or a view that is the identity in every scenario.
    bool is_no_op(const TorchLayer& torch_layer, const TorchTensor* output) {
        if (const auto* pointwise = std::get_if<PointwiseOp>(&torch_layer.operation)) {
            // Under autocast a weight stays in fp32, so its cast to an activation's type is not a no-op.
            return pointwise->function == PointwiseOp::Function::cast && !torch_layer.shape && !has_autocast_ &&
                   scales_with_batch(get_state(output).extents) &&
                   get_state(torch_layer.inputs.front()).pinned_type == get_state(output).pinned_type;
        }
        const auto* view = std::get_if<ViewOp>(&torch_layer.operation);
        return view != nullptr && view->kind != ViewOp::Kind::transpose &&
               get_state(torch_layer.inputs.front()).extents == get_state(output).extents;
    }

    std::array<KernelStrides, kLayouts.size()> propagate_in_both_layouts(const TorchLayer& torch_layer,
                                                                         const TorchTensor* output) {
        std::array<KernelStrides, kLayouts.size()> kernels;
        for (std::size_t index = 0; index < kLayouts.size(); ++index) {
            std::vector<StridedShape> inputs;
            for (const TorchTensor* input : torch_layer.inputs) inputs.push_back(get_state(input).strides[index]);
            kernels[index] = propagate_strides(torch_layer.operation, torch_layer.format, std::move(inputs),
                                               {output->shape, output->strides}, kLayouts[index]);
        }
        return kernels;
    }

    /// The tensor's layer, or a copy of it if its strides differ from `required_strides` in either layout.
    LayerId get_restrided_layer(const ModuleCall& call, const TorchTensor* tensor,
                                const std::array<StridedShape, 2>& required_strides) {
        const LayerId source = get_or_add_layer(tensor);
        const TensorState& state = get_state(tensor);
        if (state.strides == required_strides) return source;
        Layer copy{.name = names_.make_layer_name(call.module, CopyOp{}),
                   .operation = CopyOp{},
                   .inputs = {source},
                   .dtype = state.pinned_type,
                   .free_in = {state.strides[0] == required_strides[0], state.strides[1] == required_strides[1]}};
        set_access(copy, classify_access(state.strides[0], required_strides[0]),
                   classify_access(state.strides[1], required_strides[1]));
        return append_layer(std::move(copy));
    }

    /// A layer owns its trainable parameters. Computed and frozen weights become inputs.
    void attach_weights(Layer& layer, const TorchTensors& weights) {
        const auto is_parameter = [](const TorchTensor* weight) { return weight->role == Role::parameter; };
        const auto owned_count =
            std::ranges::count_if(weights, [&](const TorchTensor* weight) { return get_state(weight).is_owned; });
        if (std::ranges::all_of(weights, is_parameter) && (owned_count == 0 || owned_count == std::ssize(weights))) {
            layer.shares_weights = owned_count > 0;
            for (const TorchTensor* weight : weights) get_state(weight).is_owned = true;
            return;
        }
        layer.shares_weights = true;
        for (const TorchTensor* weight : weights) layer.inputs.push_back(get_or_add_layer(weight));
    }

    /// The shape stays implicit if inference agrees with PyTorch, so that --input can change the input size later.
    void set_explicit_shape(Layer& layer, const ModuleCall& call, const TorchTensor* output) {
        const auto* view = layer.as<ViewOp>();
        const Extents& extents = get_state(output).extents;
        if (view != nullptr && view->kind == ViewOp::Kind::reshape && extents.size() == 2 &&
            extents[0] == kBatchExtent) {
            const Extents& source = get_state(call.get_tensor(0)).extents;
            if (!source.empty() && source[0] == kBatchExtent) layer.operation = ViewOp{.kind = ViewOp::Kind::flatten};
        }
        if (is_shape_inferred(layer, output->shape)) return;
        layer.shape = extents;
        if (is_shape_inferred(layer, output->shape)) return;
        layer.operation = UnknownOp{call.name};  // An unsupported form, such as a pool without a batch axis.
    }

    [[nodiscard]] bool is_shape_inferred(const Layer& layer, const Shape& recorded) const {
        if (!layer.shape && requires_explicit_shape(layer.operation)) return false;
        try {
            return infer_shape(layer, network_.shapes(), probe_.batch) == recorded;
        } catch (const InputError&) {
            return false;
        }
    }

    const Recording& example_;
    const Recording& probe_;
    /// Results of an autocast region have other types than the recorded ones, so no cast is known to be a no-op.
    bool has_autocast_ = std::ranges::any_of(probe_.calls, enables_autocast);
    const ModuleCall* current_call_ = nullptr;
    Network network_;
    DataType default_type_ = network_.info().dtype.value_or(DataType::fp32);
    std::vector<TensorState> states_;
    LayerNameGenerator names_;
};

}  // namespace

bool are_recordings_equivalent(const Recording& example, const Recording& probe) {
    const auto scales_linearly = [&](const TorchTensor& small, const TorchTensor& large) {
        return fit_extents(small.shape, example.batch, large.shape, probe.batch).has_value();
    };
    return std::ranges::equal(example.calls, probe.calls, {}, &ModuleCall::name, &ModuleCall::name) &&
           std::ranges::equal(example.tensors, probe.tensors, scales_linearly);
}

Network build_network(const std::string& name, const Recording& example, const Recording& probe, std::int64_t batch) {
    if (!are_recordings_equivalent(example, probe)) {
        throw InputError("the two recordings of {} ran different operators", make_excerpt(name));
    }
    Network network = NetworkBuilder(name, example, probe).build();
    network.set_batch(batch);
    return network;
}

}  // namespace layersim
