#include "sim/importers/pytorch/replay.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>
#include <utility>

#include "calibration/profiles/read.hpp"
#include "sim/graph/shape_inference.hpp"
#include "sim/graph/stride_propagation.hpp"
#include "sim/importers/pytorch/indexed_access.hpp"
#include "sim/importers/pytorch/layer_names.hpp"
#include "sim/importers/pytorch/operators.hpp"
#include "sim/importers/pytorch/profiled_calls.hpp"
#include "sim/support/error.hpp"
#include "sim/support/files.hpp"
#include "sim/support/text.hpp"

namespace layersim {
namespace {

using Sizes = std::vector<std::int64_t>;

/// The same for a matrix and its transpose.
Sizes make_weight_key(const Shape& shape) {
    Sizes sizes(shape.begin(), shape.end());
    if (sizes.size() == 2) std::ranges::sort(sizes);
    return sizes;
}

/// Whether autograd keeps the operands for the backward pass.
bool saves_inputs(const Operation& operation) {
    using enum PointwiseOp::Function;
    if (const auto* pointwise = std::get_if<PointwiseOp>(&operation)) {
        return is_activation(pointwise->function) ? pointwise->function != relu : pointwise->function == mul;
    }
    return is_one_of<ConvOp, LinearOp, MatmulOp, ExpertsOp, AttentionOp, NormOp, PoolOp, RecurrentOp>(operation);
}

Shape make_flat_shape(double elements) {
    return Shape{static_cast<std::int64_t>(std::min<double>(elements, kMaxElements))};
}

TorchLayers make_unknown_step(const TorchCall& call) {
    // A custom kernel's outputs are among its arguments.
    const bool has_output = call.name.starts_with("aten::") && !call.outputs.empty();
    Shape shape = has_output ? call.get_output_shape() : Shape{};
    if (has_output && call.is_in_place()) {
        const double elements = count_accessed_elements(call, *call.outputs.front());
        if (elements < shape.elements()) shape = make_flat_shape(elements);
    }
    return {{.operation = UnknownOp{call.name}, .inputs = call.collect_tensors(), .shape = shape}};
}

TorchLayers convert_call(const ProfiledCall& call) {
    if (call.collective) {
        return {{.operation = call.collective->operation,
                 .inputs = call.collect_tensors(),
                 .shape = call.collective->output_shape}};
    }
    try {
        if (has_torch_converter(call.name)) return convert_torch_call(call);
    } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): the trace omits what the rule needs
    }
    return make_unknown_step(call);
}

DataType infer_output_type(const TorchCall& call, const TorchLayer& step) {
    const TorchTensors operands = call.collect_tensors();
    const auto* pointwise = std::get_if<PointwiseOp>(&step.operation);
    if (operands.empty()) return DataType::fp32;
    if (pointwise == nullptr || call.is_in_place()) return operands.front()->type;
    if (pointwise->function == PointwiseOp::Function::compare) return DataType::boolean;
    const auto weight = [](const TorchTensor* operand) {
        return std::pair(operand->shape.rank() > 0, get_element_bytes(operand->type));
    };
    return std::ranges::max(operands, {}, weight)->type;
}

StridedShape get_stored_layout(const TorchTensor& tensor) {
    return tensor.strides.rank() == tensor.shape.rank() ? StridedShape{tensor.shape, tensor.strides}
                                                        : StridedShape::make_contiguous(tensor.shape);
}

/// A profile does not identify tensors, so an operand resolves to the latest result of its size and type.
class Replayer {
public:
    Replayer(ProfiledCalls profiled, const std::string& name) : profiled_(std::move(profiled)) {
        scan_calls();
        replay_.network = Network({.name = name, .dtype = main_type_, .recorded_step = true}, batch_);
        replay_.unsized_collective = profiled_.unsized_collective;
        if (parameter_count_ == 0) add_parameters_from_gradients();
    }

    Replay replay() && {
        for (ProfiledCall& call : profiled_.calls) {
            if (call.pass == LayerPass::optimizer) flatten_tensor_lists(call);
            if (call.pass == LayerPass::backward && !saved_.empty()) keep_saved_tensors_alive(call);
            try {
                for (const TorchLayer& step : convert_call(call)) add_step(call, step);
            } catch (const InputError&) {
                add_step(call, make_unknown_step(call).front());
            }
        }
        return std::move(replay_);
    }

private:
    using Key = std::tuple<double, DataType, bool>;

    /// The forward layers with weights give the batch, the type, and which shapes are weights.
    void scan_calls() {
        for (const ProfiledCall& call : profiled_.calls) {
            if (call.collective && call.collective->is_bucket()) {
                fixed_shapes_.insert(make_weight_key(call.collective->input_shape));
                fixed_shapes_.insert(make_weight_key(call.collective->output_shape));
            }
            for (const TorchLayer& step : convert_call(call)) {
                if (call.pass == LayerPass::forward && !step.weights.empty() && !step.inputs.empty()) {
                    scan_layer(step);
                }
            }
        }
    }

    /// A compiled step has plain matmuls instead of layers with weights, so only the gradients show the parameters.
    void add_parameters_from_gradients() {
        for (const ProfiledCall& call : profiled_.gradients) {
            const TorchTensor* gradient = call.find_tensor(0);
            if (gradient == nullptr) continue;
            weight_shapes_.insert(make_weight_key(gradient->shape));
            parameter_count_ += gradient->shape.elements();
            add(call, {.operation = WeightOp{}, .shape = make_fixed_extents(gradient->shape)}, gradient->type);
        }
    }

    void scan_layer(const TorchLayer& step) {
        // The indices of an embedding bag are flat, so its output has the batch axis.
        const Shape input = step.shape.value_or(step.inputs.front()->shape);
        if (weight_shapes_.empty() && input.rank() > 0) batch_ = std::clamp<std::int64_t>(input[0], 1, kMaxBatch);
        if (!main_type_ && is_one_of<ConvOp, LinearOp>(step.operation)) main_type_ = step.inputs.front()->type;
        if (input.rank() > 0) row_counts_.insert(static_cast<std::int64_t>(input.elements(0, input.rank() - 1)));
        for (const TorchTensor* weight : step.weights) {
            weight_shapes_.insert(make_weight_key(weight->shape));
            parameter_count_ += weight->shape.elements();
        }
    }

    /// A multi-tensor kernel processes each list like one tensor. Older traces omit the lists, which hold all
    /// parameters.
    void flatten_tensor_lists(ProfiledCall& call) {
        for (const std::size_t position : call.tensor_lists) {
            TorchTensors& list = call.arguments[position].tensors;
            double elements = list.empty() ? parameter_count_ : 0;
            for (const TorchTensor* member : list) elements += member->shape.elements();
            if (elements == 0) continue;
            const Shape flat = make_flat_shape(elements);
            list = {&profiled_.tensors.emplace_back(TorchTensor{.shape = flat, .type = optimizer_type_})};
            call.outputs = list;
        }
    }

    /// The batch axis is the first of any tensor but a weight, or the second of a transposed activation matrix.
    [[nodiscard]] Extents infer_extents(const Shape& shape, LayerPass pass) const {
        Extents extents = make_fixed_extents(shape);
        const Sizes key = make_weight_key(shape);
        if (shape.rank() == 0 || pass == LayerPass::optimizer || weight_shapes_.contains(key) ||
            fixed_shapes_.contains(key)) {
            return extents;
        }
        const bool transposed = shape.rank() == 2 && !row_counts_.contains(shape[0]) && row_counts_.contains(shape[1]);
        const std::size_t axis = transposed ? 1 : 0;
        if (shape[axis] % batch_ == 0) extents[axis] = {.per_sample = shape[axis] / batch_};
        return extents;
    }

    LayerId add(const ProfiledCall& call, Layer layer, DataType type) {
        layer.name =
            names_.make_unique_name(layer.name.empty() ? std::string(get_type_name(layer.operation)) : layer.name);
        if (type != main_type_.value_or(DataType::fp32)) layer.dtype = type;
        const LayerId id = replay_.network.add(std::move(layer));
        replay_.layer_event_indices.push_back(call.event);
        return id;
    }

    /// The trace does not show which operands a backward call needs, so all stay live until the backward pass begins.
    void keep_saved_tensors_alive(const ProfiledCall& call) {
        const DataType type = replay_.network[saved_.front()].dtype.value_or(main_type_.value_or(DataType::fp32));
        add(call, {.name = "saved_for_backward", .operation = ViewOp{}, .inputs = std::exchange(saved_, {})}, type);
    }

    /// `use_counts` counts the call's earlier operands of each size, since each is a distinct tensor.
    LayerId resolve_operand(const ProfiledCall& call, const TorchTensor& tensor,
                            std::map<Key, std::size_t>& use_counts) {
        const Extents extents = infer_extents(tensor.shape, call.pass);
        const Key key{tensor.shape.elements(), tensor.type, scales_with_batch(extents)};
        std::vector<LayerId>& producers = results_[key];
        const std::size_t use_index = use_counts[key]++;
        if (use_index >= producers.size()) {
            const bool is_weight = weight_shapes_.contains(make_weight_key(tensor.shape));
            const Operation source = std::get<2>(key) ? Operation(InputOp{}) : WeightOp{.trainable = false};
            const LayerId id =
                add(call, {.operation = source, .shape = extents, .shares_weights = is_weight}, tensor.type);
            if (producers.empty()) producers.push_back(id);
            return id;
        }
        const LayerId producer = producers[producers.size() - 1 - use_index];
        if (replay_.network.shape(producer) == tensor.shape) return producer;
        const ViewOp reshape{.kind = ViewOp::Kind::reshape};
        return add(call, {.operation = reshape, .inputs = {producer}, .shape = extents}, tensor.type);
    }

    /// An operator without a cost model is charged for the bytes of its inputs, so it gets only the slice that it
    /// accesses.
    LayerId resolve_accessed_slice(const ProfiledCall& call, const TorchTensor& tensor,
                                   std::map<Key, std::size_t>& use_counts) {
        const double elements = count_accessed_elements(call, tensor);
        if (elements >= tensor.shape.elements()) return resolve_operand(call, tensor, use_counts);
        fixed_shapes_.insert(make_weight_key(tensor.shape));
        const LayerId table = resolve_operand(call, tensor, use_counts);
        const Extents extents = infer_extents(make_flat_shape(elements), call.pass);
        return add(call, {.operation = ViewOp{.kind = ViewOp::Kind::slice}, .inputs = {table}, .shape = extents},
                   tensor.type);
    }

    void add_step(const ProfiledCall& call, const TorchLayer& step) {
        const bool keeps_recorded_pass =
            is_one_of<PointwiseOp, MatmulOp, ReduceOp, CopyOp, ConcatOp, CollectiveOp, UnknownOp>(step.operation);
        Layer layer{.name = std::string(get_base_name(call.name)),
                    .operation = step.operation,
                    .shares_weights = call.pass != LayerPass::forward || step.pass != LayerPass::forward,
                    .pass = keeps_recorded_pass && step.pass == LayerPass::forward ? call.pass : step.pass};
        if (step.reads_previous_output) layer.inputs = {replay_.network.size() - 1};
        std::map<Key, std::size_t> use_counts;
        for (const TorchTensor* input : step.inputs) {
            layer.inputs.push_back(layer.is<UnknownOp>() ? resolve_accessed_slice(call, *input, use_counts)
                                                         : resolve_operand(call, *input, use_counts));
        }

        const Shape shape = step.shape ? *step.shape : infer_shape(layer, replay_.network.shapes(), batch_);
        check_shape_size(shape);
        const Extents extents = infer_extents(shape, call.pass);
        if (keeps_recorded_pass && !is_one_of<MatmulOp, ConcatOp>(step.operation)) layer.shape = extents;
        if (layer.is<EmbeddingBagOp>()) layer.shape = extents;
        if (!step.inputs.empty()) record_strides(layer, call, step, shape);
        const DataType type = infer_output_type(call, step);
        const Key key{shape.elements(), type, scales_with_batch(extents)};
        if (layer.pass == LayerPass::forward && saves_inputs(step.operation)) {
            saved_.insert(saved_.end(), layer.inputs.begin(), layer.inputs.end());
        }
        const LayerId id = add(call, std::move(layer), type);
        results_[key].push_back(id);
        if (step.pass == LayerPass::forward && !step.weights.empty() && is_one_of<NormOp>(step.operation)) {
            optimizer_type_ = step.weights.front()->type;  // Autocast leaves a norm's weights as they are stored.
        }
    }

    static void record_strides(Layer& layer, const TorchCall& call, const TorchLayer& step, const Shape& shape) {
        if (is_one_of<ViewOp, CollectiveOp>(step.operation)) return;
        std::vector<StridedShape> inputs;
        for (const TorchTensor* input : step.inputs) inputs.push_back(get_stored_layout(*input));
        const KernelStrides nchw =
            propagate_strides(step.operation, step.format, inputs, StridedShape::make_contiguous(shape), Layout::nchw);
        const KernelStrides nhwc =
            propagate_strides(step.operation, step.format, inputs, StridedShape::make_contiguous(shape), Layout::nhwc);
        const auto access = get_base_name(call.name) == "copy"
                                ? classify_access(inputs[0], get_stored_layout(*call.get_tensor(0)))
                                : nchw.access;
        set_access(layer, access, access);
        layer.other_layout_in = {nchw.other_layout, nchw.other_layout && nhwc.other_layout};
    }

    ProfiledCalls profiled_;
    Replay replay_;
    std::int64_t batch_ = 1;
    std::optional<DataType> main_type_;
    DataType optimizer_type_ = DataType::fp32;
    double parameter_count_ = 0;
    std::set<Sizes> weight_shapes_;
    std::set<Sizes> fixed_shapes_;  ///< Other shapes that are independent of the batch: buckets, caches and tables.
    std::set<std::int64_t> row_counts_;
    std::map<Key, std::vector<LayerId>> results_;
    std::vector<LayerId> saved_;
    LayerNameGenerator names_;
};

/// Kernels of a CUDA graph or of a direct library call belong to no operator, so a replay would omit their time.
void require_coverage(const Profile& profile, const Replay& replay) {
    constexpr double kMinCoverage = 0.95;
    if (replay.unsized_collective) {
        throw InputError(
            "the trace does not record the message size or the group size of the collective '{}'; record it with "
            "record_shapes=True, or set distributedInfo.world_size in the file",
            make_excerpt(*replay.unsized_collective));
    }
    std::vector<bool> replayed(profile.events.size());
    for (const std::size_t event : replay.layer_event_indices) replayed[event] = true;
    const auto is_replayed = [&](int event) { return event >= 0 && replayed.at(static_cast<std::size_t>(event)); };
    for (std::size_t event = 0; event < replayed.size(); ++event) {
        if (is_replayed(profile.events[event].parent)) replayed[event] = true;
    }
    double total_us = 0;
    double replayed_us = 0;
    for (const MeasuredKernel& kernel : profile.kernels) {
        const double time_us = kernel.is_transfer ? 0 : kernel.time_us.value_or(0);
        total_us += time_us;
        if (is_replayed(kernel.event)) replayed_us += time_us;
    }
    if (replayed_us < kMinCoverage * total_us) {
        throw InputError(
            "only {:.0f}% of the kernel time belongs to operators with shapes, so a replay would miss the "
            "rest; record the step without CUDA graphs",
            100 * replayed_us / total_us);
    }
}

}  // namespace

Replay replay_trace(std::span<const TraceEvent> events, const std::string& name, std::int64_t world_size) {
    ProfiledCalls profiled = extract_profiled_calls(events, world_size);
    if (profiled.calls.empty()) {
        throw InputError(
            "no operator in the trace launches a kernel; record it with "
            "activities=[ProfilerActivity.CPU, ProfilerActivity.CUDA], outside a CUDA graph");
    }
    if (profiled.tensors.empty()) {
        throw InputError("the trace has no tensor shapes; record it with torch.profiler.profile(record_shapes=True)");
    }
    return Replayer(std::move(profiled), name).replay();
}

Network read_pytorch_trace(const std::string& path, const NetworkSizes& sizes) {
    if (sizes.input || sizes.seq_len || !sizes.dims.empty()) {
        throw InputError(
            "{}: --input, --seq-len and --dim do not apply to a trace; change --batch, or record a trace at that size",
            path);
    }
    const Profile profile = read_profile(path);
    try {
        const bool has_compression_suffix = path.ends_with(".gz") || path.ends_with(".zst");
        const std::string name = get_file_stem(has_compression_suffix ? get_file_stem(path) : path);
        Replay replay = replay_trace(profile.events, name, profile.world_size);
        require_coverage(profile, replay);
        if (sizes.batch) replay.network.set_batch(*sizes.batch);
        return std::move(replay.network);
    } catch (const InputError& error) {
        throw InputError("{}: {}", path, error.what());
    }
}

}  // namespace layersim
