#include "sim/importers/pytorch/operators.hpp"

#include <algorithm>
#include <unordered_map>

#include "sim/importers/pytorch/layer_converters.hpp"

namespace layersim {
namespace {

using Function = PointwiseOp::Function;
using Reduce = ReduceOp::Function;
using Copy = CopyOp::Kind;
using View = ViewOp::Kind;
using Converter = TorchLayers (*)(const TorchCall&);
using namespace torch_converters;

/// A converter with its trailing arguments bound.
template <auto Convert, auto... Arguments>
TorchLayers bind_args(const TorchCall& call) {
    return Convert(call, Arguments...);
}

/// A backward operator whose arguments are the output gradient followed by the forward operator's arguments.
template <Converter Forward>
TorchLayers convert_backward(const TorchCall& call) {
    const TorchTensor* grad = call.get_tensor(0);
    TorchLayers layers = Forward({.arguments = {call.arguments.begin() + 1, call.arguments.end()}, .outputs = {grad}});
    for (TorchLayer& torch_layer : layers) torch_layer.pass = LayerPass::backward;
    return layers;
}

TorchLayers convert_pointwise(const TorchCall& call, Function function) {
    return {{.operation = PointwiseOp{.function = function, .in_place = call.is_in_place()},
             .inputs = call.collect_tensors()}};
}

TorchLayers convert_reduction(const TorchCall& call, Reduce function, std::size_t axes_index,
                              std::size_t keepdim_index) {
    if (call.find_tensor(1) != nullptr) {
        return convert_pointwise(call, Function::max);  // max(a, b)
    }
    const ReduceOp layer{
        .function = function, .axes = call.get_axes(axes_index), .keep_axes = call.get_flag(keepdim_index)};
    return {{.operation = layer, .inputs = {call.get_tensor(0)}}};
}

TorchLayers convert_softmax(const TorchCall& call, bool log) {
    return {{.operation = SoftmaxOp{.axis = call.get_integer(1, -1), .log = log}, .inputs = {call.get_tensor(0, 1)}}};
}

TorchLayers convert_loss(const TorchCall& call) {
    return {{.operation = LossOp{}, .inputs = {call.get_tensor(0), call.get_tensor(1)}}};
}

TorchLayers convert_concat(const TorchCall& call) {
    TorchTensors operands = call[0].tensors;
    std::erase_if(operands, [](const TorchTensor* operand) { return operand->shape.elements() == 0; });
    return {{.operation = ConcatOp{.axis = call.get_integer(1, 0)}, .inputs = operands}};
}

TorchLayers convert_view(const TorchCall& call, View kind) {
    return {{.operation = ViewOp{.kind = kind}, .inputs = {call.get_tensor(0)}}};
}

TorchLayers convert_permute(const TorchCall& call) {
    const TorchTensor* input = call.get_tensor(0);
    ViewOp layer{.kind = View::transpose};
    for (const std::int32_t axis : call.get_axes(1)) {
        layer.order.push_back(static_cast<std::int32_t>(input->shape.normalize_axis(axis)));
    }
    return {{.operation = layer, .inputs = {input}}};
}

TorchLayers convert_transpose(const TorchCall& call) {
    const TorchTensor* input = call.get_tensor(0);
    if (input->shape.rank() < 2) return convert_view(call, View::identity);
    ViewOp layer{.kind = View::transpose};
    while (layer.order.size() < input->shape.rank()) {
        layer.order.push_back(static_cast<std::int32_t>(layer.order.size()));
    }
    std::swap(layer.order[input->shape.normalize_axis(call.get_integer(1, 0))],
              layer.order[input->shape.normalize_axis(call.get_integer(2, 1))]);
    return {{.operation = layer, .inputs = {input}}};
}

TorchLayers apply_memory_format(TorchLayers layers, const TorchCall& call, MemoryFormat default_format) {
    const std::int32_t format = call.get_integer(1, static_cast<std::int32_t>(default_format));
    layers.front().format = static_cast<MemoryFormat>(std::clamp(format, 0, 2));  // 3 is channels_last_3d.
    return layers;
}

TorchLayers convert_contiguous(const TorchCall& call) {
    return apply_memory_format(convert_view(call, View::identity), call, MemoryFormat::contiguous);
}

TorchLayers convert_copy(const TorchCall& call, Copy kind) {
    TorchTensors sources = kind == Copy::fill ? TorchTensors{} : call.collect_tensors();
    const Shape shape = call.outputs.empty() ? Shape{} : call.get_output_shape();
    return {{.operation = CopyOp{.kind = kind}, .inputs = std::move(sources), .shape = shape}};
}

/// destination, ..., indices, updates. In place, it touches only the updated elements.
TorchLayers convert_indexed_update(const TorchCall& call) {
    TorchLayers layers = convert_copy(call, Copy::scatter);
    std::get<CopyOp>(layers.front().operation).in_place = call.is_in_place() && layers.front().inputs.size() > 1;
    return layers;
}

TorchLayers convert_clone(const TorchCall& call) {
    return apply_memory_format(convert_copy(call, Copy::copy), call, MemoryFormat::preserve);
}

TorchLayers convert_cast(const TorchCall& call) {
    return {{.operation = PointwiseOp{.function = Function::cast}, .inputs = {call.get_tensor(0)}}};
}

/// destination, source
TorchLayers convert_copy_into(const TorchCall& call) {
    const TorchTensor* destination = call.get_tensor(0);
    const TorchTensor* source = call.find_tensor(1);
    if (source == nullptr) return convert_copy(call, Copy::fill);
    TorchLayer torch_layer{.operation = CopyOp{}, .inputs = {source}, .shape = destination->shape};
    if (source->type != destination->type) torch_layer.operation = PointwiseOp{.function = Function::cast};
    return {torch_layer};
}

/// input, shifts: one kernel per axis
TorchLayers convert_roll(const TorchCall& call) {
    TorchLayers layers = convert_copy(call, Copy::gather);
    layers.resize(
        std::max<std::size_t>(1, call.get_axes(1).size()),
        {.operation = CopyOp{.kind = Copy::gather}, .shape = call.get_output_shape(), .reads_previous_output = true});
    return layers;
}

/// input, pad: zero padding on all sides is a plain copy
TorchLayers convert_pad(const TorchCall& call) {
    return convert_copy(call, call.get_output_shape() == call.get_tensor(0)->shape ? Copy::copy : Copy::pad);
}

/// input, axis, indices
TorchLayers convert_index_select(const TorchCall& call) {
    TorchLayers layers = convert_copy(call, Copy::gather);
    Shape shape = call.get_tensor(0, 1)->shape;
    shape[shape.normalize_axis(call.get_integer(1, 0))] =
        static_cast<std::int64_t>(call.get_tensor(2)->shape.elements());
    layers.front().shape = shape;
    return layers;
}

/// A kernel whose output has the shape of argument `index`.
TorchLayers convert_copy_like(const TorchCall& call, Copy kind, std::size_t index) {
    TorchLayers layers = convert_copy(call, kind);
    layers.front().shape = call.get_tensor(index)->shape;
    return layers;
}

/// input, p
TorchLayers convert_dropout(const TorchCall& call) {
    return call.get_number(1, 1) == 0 ? convert_view(call, View::identity) : convert_pointwise(call, Function::dropout);
}

/// Allocates memory and launches no kernel.
TorchLayers convert_allocation(const TorchCall& call) {
    return {{.operation = WeightOp{.trainable = false}, .shape = call.get_output_shape()}};
}

TorchLayers convert_no_op(const TorchCall& /*call*/) { return {}; }

struct ConverterEntry {
    std::string_view names;
    Converter convert;
    bool is_wrapper = false;
};
constexpr bool kWrapper = true;

template <Function Kind>
constexpr Converter kPointwise = bind_args<convert_pointwise, Kind>;

template <int MaskIndex, std::size_t DropoutIndex, std::size_t CausalIndex>
TorchLayers convert_sdpa(const TorchCall& call) {
    return convert_attention(call, MaskIndex < 0 ? std::nullopt : std::optional<std::size_t>(MaskIndex), DropoutIndex,
                             CausalIndex);
}
constexpr int kNoMask = -1;

// A composite operator that PyTorch decomposes into these, such as conv2d, einsum or chunk, needs no entry.
constexpr auto kConverters = std::to_array<ConverterEntry>({
    {"convolution _convolution", convert_convolution},
    {"convolution_backward", convert_convolution_backward},
    {"cudnn_convolution_backward miopen_convolution_backward", convert_legacy_convolution_backward},
    {"linear", convert_linear},
    {"matmul", convert_matmul, kWrapper},
    {"mm bmm mv dot _int_mm _scaled_mm _scaled_mm_v2", convert_matmul},
    {"addmm baddbmm addmv _addmm_activation", convert_addmm},
    {"_grouped_mm _scaled_grouped_mm _scaled_grouped_mm_v2 transformers::grouped_mm_fallback", convert_grouped_matmul},
    {"embedding", convert_embedding},
    {"embedding_bag _embedding_bag _embedding_bag_forward_only", convert_embedding_bag},
    {"embedding_dense_backward", bind_args<convert_embedding_backward, 2U>},
    {"_embedding_bag_dense_backward", bind_args<convert_embedding_backward, 5U>},
    {"lstm", bind_args<convert_recurrent, RecurrentOp::Cell::lstm>},
    {"gru", bind_args<convert_recurrent, RecurrentOp::Cell::gru>},
    {"rnn_tanh rnn_relu", bind_args<convert_recurrent, RecurrentOp::Cell::rnn>},

    {"scaled_dot_product_attention", convert_sdpa<3, 4, 5>, kWrapper},
    {"layersim::flex_attention", convert_flex_attention},
    {"_scaled_dot_product_flash_attention", convert_sdpa<kNoMask, 3, 4>},
    {"_scaled_dot_product_efficient_attention _scaled_dot_product_cudnn_attention", convert_sdpa<3, 5, 6>},
    {"_scaled_dot_product_flash_attention_backward", convert_backward<convert_sdpa<kNoMask, 9, 10>>},
    {"_scaled_dot_product_efficient_attention_backward", convert_backward<convert_sdpa<3, 8, 10>>},
    {"_scaled_dot_product_cudnn_attention_backward", convert_backward<convert_sdpa<7, 12, 13>>},

    {"batch_norm native_batch_norm cudnn_batch_norm miopen_batch_norm _native_batch_norm_legit "
     "_native_batch_norm_legit_no_training",
     convert_batch_norm},
    {"native_batch_norm_backward cudnn_batch_norm_backward miopen_batch_norm_backward",
     convert_backward<convert_batch_norm>},
    {"instance_norm", convert_instance_norm},
    {"layer_norm native_layer_norm", bind_args<convert_layer_norm, NormOp::Kind::layer>},
    {"native_layer_norm_backward", convert_backward<bind_args<convert_layer_norm, NormOp::Kind::layer>>},
    {"rms_norm", bind_args<convert_layer_norm, NormOp::Kind::rms>, kWrapper},
    {"_fused_rms_norm", bind_args<convert_layer_norm, NormOp::Kind::rms>},
    {"_fused_rms_norm_backward", convert_backward<bind_args<convert_layer_norm, NormOp::Kind::rms>>},
    {"group_norm", bind_args<convert_group_norm, 1U, 2U>},
    {"native_group_norm", bind_args<convert_group_norm, 6U, 1U>},
    {"native_group_norm_backward", convert_backward<bind_args<convert_group_norm, 7U, 2U>>},
    {"softmax _softmax _safe_softmax", bind_args<convert_softmax, false>, kWrapper},
    {"log_softmax _log_softmax", bind_args<convert_softmax, true>, kWrapper},
    {"_softmax_backward_data", convert_backward<bind_args<convert_softmax, false>>},
    {"_log_softmax_backward_data", convert_backward<bind_args<convert_softmax, true>>},
    {"cross_entropy_loss", convert_loss, kWrapper},
    {"nll_loss_forward nll_loss2d_forward", bind_args<convert_copy_like, Copy::gather, 1U>},
    {"nll_loss_backward nll_loss2d_backward", bind_args<convert_copy_like, Copy::fill, 1U>},

    {"max_pool1d max_pool2d max_pool3d max_pool2d_with_indices max_pool3d_with_indices",
     bind_args<convert_pool, Pooling::Kind::max>},
    {"avg_pool1d avg_pool2d avg_pool3d", bind_args<convert_pool, Pooling::Kind::average>},
    {"adaptive_max_pool2d adaptive_max_pool3d", bind_args<convert_adaptive_pool, Pooling::Kind::max>},
    {"adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d _adaptive_avg_pool2d _adaptive_avg_pool3d",
     bind_args<convert_adaptive_pool, Pooling::Kind::average>},
    {"max_pool2d_with_indices_backward max_pool3d_with_indices_backward adaptive_max_pool2d_backward",
     convert_backward<bind_args<convert_pool, Pooling::Kind::max>>},
    {"avg_pool2d_backward avg_pool3d_backward _adaptive_avg_pool2d_backward _adaptive_avg_pool3d_backward",
     convert_backward<bind_args<convert_pool, Pooling::Kind::average>>},

    {"sum nansum prod any all count_nonzero logsumexp", bind_args<convert_reduction, Reduce::sum, 1U, 2U>},
    {"mean", bind_args<convert_reduction, Reduce::mean, 1U, 2U>},
    {"max min amax amin aminmax", bind_args<convert_reduction, Reduce::max, 1U, 2U>},
    {"argmax argmin", bind_args<convert_reduction, Reduce::argmax, 1U, 2U>},
    {"var std var_mean std_mean", bind_args<convert_reduction, Reduce::variance, 1U, 3U>},
    {"norm linalg_vector_norm", bind_args<convert_reduction, Reduce::norm, 2U, 3U>},

    {"relu threshold threshold_backward", kPointwise<Function::relu>},
    {"relu6 hardtanh hardtanh_backward", kPointwise<Function::relu6>},
    {"leaky_relu leaky_relu_backward prelu _prelu_kernel _prelu_kernel_backward hardshrink softshrink",
     kPointwise<Function::leaky_relu>},
    {"elu selu celu elu_backward", kPointwise<Function::elu>},
    {"gelu gelu_backward", kPointwise<Function::gelu>},
    {"silu silu_backward", kPointwise<Function::silu>},
    {"mish mish_backward", kPointwise<Function::mish>},
    {"softplus softplus_backward log_sigmoid_forward log_sigmoid_backward logaddexp", kPointwise<Function::softplus>},
    {"sigmoid sigmoid_backward", kPointwise<Function::sigmoid>},
    {"tanh tanh_backward", kPointwise<Function::tanh>},
    {"hardswish hardswish_backward", kPointwise<Function::hardswish>},
    {"hardsigmoid hardsigmoid_backward", kPointwise<Function::hardsigmoid>},
    {"glu", kPointwise<Function::gated_activation>},
    {"add lerp addcmul _fused_sgd", kPointwise<Function::add>},
    {"sub rsub mse_loss mse_loss_backward smooth_l1_loss smooth_l1_loss_backward huber_loss",
     kPointwise<Function::sub>},
    {"mul square native_dropout_backward _weight_norm_interface _amp_foreach_non_finite_check_and_unscale",
     kPointwise<Function::mul>},
    {"div true_divide floor_divide reciprocal remainder fmod addcdiv _fused_adam _fused_adamw",
     kPointwise<Function::div>},
    {"pow", kPointwise<Function::pow>},
    {"neg sign sgn", kPointwise<Function::neg>},
    {"abs", kPointwise<Function::abs>},
    {"sqrt hypot", kPointwise<Function::sqrt>},
    {"rsqrt", kPointwise<Function::rsqrt>},
    {"exp exp2 expm1", kPointwise<Function::exp>},
    {"log log2 log10 log1p logit xlogy binary_cross_entropy", kPointwise<Function::log>},
    {"erf erfc erfinv", kPointwise<Function::erf>},
    {"sin cos tan asin acos atan atan2 sinh cosh asinh acosh atanh polar complex", kPointwise<Function::trig>},
    {"round floor ceil trunc frac", kPointwise<Function::round>},
    {"clamp clamp_min clamp_max nan_to_num", kPointwise<Function::clamp>},
    {"minimum fmin", kPointwise<Function::min>},
    {"maximum fmax", kPointwise<Function::max>},
    {"eq ne lt le gt ge isnan isinf isneginf isposinf", kPointwise<Function::compare>},
    {"logical_and logical_or logical_xor logical_not bitwise_and bitwise_or bitwise_xor bitwise_not __lshift__ "
     "__rshift__",
     kPointwise<Function::logical>},
    {"where masked_fill tril triu", kPointwise<Function::where>},
    {"dropout feature_dropout alpha_dropout", convert_dropout, kWrapper},
    {"native_dropout _fused_dropout", convert_dropout},
    {"to _to_copy type_as", convert_cast, kWrapper},

    {"cat _cat", convert_concat, kWrapper},
    {"stack", bind_args<convert_copy, Copy::copy>, kWrapper},
    {"copy", convert_copy_into},
    {"clone", convert_clone, kWrapper},
    {"pad constant_pad_nd reflection_pad1d reflection_pad2d replication_pad1d replication_pad2d", convert_pad,
     kWrapper},
    {"roll", convert_roll, kWrapper},
    {"index_select", convert_index_select},
    {"gather", bind_args<convert_copy_like, Copy::gather, 2U>},
    {"index _unsafe_index take masked_select flip im2col pixel_shuffle pixel_unshuffle channel_shuffle grid_sampler_2d "
     "grid_sampler_3d",
     bind_args<convert_copy, Copy::gather>, kWrapper},
    {"index_put _index_put_impl index_add index_copy scatter scatter_add scatter_reduce", convert_indexed_update,
     kWrapper},
    {"index_fill masked_scatter slice_scatter select_scatter col2im", bind_args<convert_copy, Copy::scatter>, kWrapper},
    {"upsample_nearest1d upsample_nearest2d upsample_nearest3d _upsample_nearest_exact2d upsample_nearest2d_backward "
     "upsample_bilinear2d_backward",
     bind_args<convert_copy, Copy::resize>, kWrapper},
    {"upsample_linear1d upsample_bilinear2d upsample_bicubic2d upsample_trilinear3d _upsample_bilinear2d_aa "
     "_upsample_bicubic2d_aa",
     bind_args<convert_copy, Copy::interpolate>, kWrapper},
    {"repeat repeat_interleave", bind_args<convert_copy, Copy::repeat>, kWrapper},
    {"cumsum cumprod nonzero histc bincount", bind_args<convert_copy, Copy::scan>},
    {"sort topk searchsorted bucketize", bind_args<convert_copy, Copy::sort>},
    {"fill zero zeros zeros_like new_zeros ones ones_like new_ones full full_like new_full scalar_tensor arange "
     "linspace "
     "eye rand rand_like randn randn_like randint bernoulli normal uniform",
     bind_args<convert_copy, Copy::fill>, kWrapper},

    {"empty empty_like empty_strided new_empty new_empty_strided", convert_allocation, kWrapper},
    {"item _local_scalar_dense is_nonzero equal _assert_async _assert_scalar _assert_tensor_metadata", convert_no_op},
    {"alias detach lift_fresh resolve_conj resolve_neg", bind_args<convert_view, View::identity>, kWrapper},
    {"contiguous", convert_contiguous, kWrapper},
    {"view reshape _unsafe_view _reshape_alias flatten squeeze unsqueeze", bind_args<convert_view, View::reshape>,
     kWrapper},
    {"slice select split split_with_sizes unsafe_split unbind unfold diagonal as_strided view_as_real view_as_complex",
     bind_args<convert_view, View::slice>, kWrapper},
    {"expand", bind_args<convert_view, View::expand>, kWrapper},
    {"permute", convert_permute, kWrapper},
    {"transpose t", convert_transpose, kWrapper},
});
// clang-format on

const ConverterEntry* find_entry(std::string_view name) {
    static const auto kByName = [] {
        std::unordered_map<std::string_view, const ConverterEntry*> by_name;
        for (const ConverterEntry& entry : kConverters) {
            for (const std::string_view operator_name : split_string(entry.names, " ")) {
                by_name.emplace(operator_name, &entry);
            }
        }
        return by_name;
    }();
    const auto found = kByName.find(get_base_name(name));
    return found == kByName.end() ? nullptr : found->second;
}

}  // namespace

bool has_torch_converter(std::string_view name) { return find_entry(name) != nullptr; }

bool is_torch_wrapper(std::string_view name) {
    const ConverterEntry* entry = find_entry(name);
    return entry == nullptr || entry->is_wrapper;
}

TorchLayers convert_torch_call(const TorchCall& call) {
    if (const ConverterEntry* entry = find_entry(call.name)) return entry->convert(call);
    const Shape shape = call.outputs.empty() ? Shape{} : call.get_output_shape();
    return {{.operation = UnknownOp{.name = call.name}, .inputs = call.collect_tensors(), .shape = shape}};
}

}  // namespace layersim
