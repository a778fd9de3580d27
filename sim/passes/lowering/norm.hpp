#pragma once

#include "sim/passes/lowering_context.hpp"

namespace layersim::lowering {

/// A normalization over axes [first_axis, last_axis).
inline Normalization make_normalization(Normalization::Kind kind, const Shape& shape, std::size_t first_axis,
                                        std::size_t last_axis) {
    return {kind, shape.elements(0, first_axis), shape.elements(first_axis, last_axis), shape.elements(last_axis)};
}

inline Normalization make_normalization(const NormOp& op, const Shape& shape, bool is_training) {
    using enum Normalization::Kind;
    switch (op.kind) {
        case NormOp::Kind::layer: return make_normalization(layer, shape, shape.normalize_axis(op.axis), kMaxRank);
        case NormOp::Kind::rms: return make_normalization(rms, shape, shape.normalize_axis(op.axis), kMaxRank);
        case NormOp::Kind::instance: return make_normalization(group, shape, 2, kMaxRank);
        case NormOp::Kind::group: {
            const auto groups = static_cast<double>(op.groups);
            return {group, shape.elements(0, 1) * groups, shape.elements(1) / groups};
        }
        case NormOp::Kind::local_response: return make_normalization(local_response, shape, 1, 2);
        case NormOp::Kind::batch:
        case NormOp::Kind::scale: break;
    }
    const bool computes_statistics = is_training && op.kind == NormOp::Kind::batch;
    return make_normalization(computes_statistics ? batch_training : batch_inference, shape, 1, 2);
}

/// Hugging Face's `weight * (x.float() * rsqrt(x.float().pow(2).mean(-1) + eps)).to(x.dtype)`.
inline TensorId decompose_rms_norm(Program& program, TensorId input, TensorId weight, double width) {
    using enum Derivative;
    const DataType type = program[input].type;
    const TensorId upcast = program.add_cast(input, DataType::fp32);
    const TensorId squares = program.add_elementwise_like(power, {upcast});
    const TensorId mean = program.add_reduction({program[upcast].elements / width, width}, squares, DataType::fp32);
    const TensorId scale = program.add_elementwise_like(of_output, {program.add_elementwise_like(identity, {mean})});
    const TensorId normalized = program.add_cast(program.add_elementwise_like(product, {upcast, scale}), type);
    return program.add_elementwise_like(product, {normalized, weight});
}

/// Normalizes `input`, which has the layer's output shape, with one operator.
inline TensorId add_norm(LoweringContext& context, const NormOp& op, TensorId input, const LayerWeights& weights) {
    using enum NormOp::Kind;
    Program& program = context.program;
    const Normalization norm = make_normalization(op, context.output_shape(), context.is_training);
    // A local response norm is not on autocast's fp32 list, but its `pow` is.
    const bool autocasts_to_fp32 = op.kind == layer || op.kind == rms || op.kind == group || op.kind == local_response;
    const DataType type = context.has_mixed_types() && !autocasts_to_fp32
                              ? program[input].type
                              : context.get_output_type(AutocastPolicy::fp32);
    const bool tracks_batches = norm.kind == Normalization::Kind::batch_training && !context.is_recorded &&
                                context.options.framework->runs_python_modules;
    if (tracks_batches) program.add_zeros(1, DataType::int64);  // num_batches_tracked += 1
    const Layout layout = op.normalizes_trailing_axes() ? Layout::nchw : context.get_layout();
    const TensorId output =
        context.add_operator({norm, type, context.get_pass(), layout},
                             {context.add_autocast(input, type), weights.weight, weights.bias}, type);
    program.instructions.back().pointwise = norm.kind == Normalization::Kind::batch_inference;
    return output;
}

/// Whether a batch norm that an export folded into the layer runs as an operator again.
inline bool restores_batch_norm(const LoweringContext& context, bool folded_batch_norm) {
    return folded_batch_norm && context.options.training && !context.is_recorded;
}

/// The batch norm that an export folded into the layer. The layer's `bias`, if it has one, is the norm's.
inline TensorId add_restored_batch_norm(LoweringContext& context, TensorId input, TensorId bias) {
    const DataType type = context.numerics().weights;
    const auto channels = static_cast<double>(context.output_shape()[1]);
    context.add_weight(2 * channels, type, false);  // The running mean and variance.
    const TensorId weight = context.add_weight(channels, type, true);
    return add_norm(context, NormOp{}, input,
                    {weight, bias != kNone ? bias : context.add_weight(channels, type, true)});
}

inline TensorId lower(const NormOp& op, LoweringContext& context) {
    const LayerWeights weights = context.add_weights(context.numerics().weights);
    if (op.kind == NormOp::Kind::rms && context.options.decompositions.hugging_face) {
        const double width = make_normalization(op, context.output_shape(), false).extent;
        return decompose_rms_norm(context.program, context.get_input(), weights.weight, width);
    }
    return add_norm(context, op, context.get_input(), weights);
}

}  // namespace layersim::lowering
