#pragma once

#include <algorithm>

#include "models/op_cost.hpp"
#include "sim/passes/lowering/pointwise.hpp"
#include "sim/passes/lowering_context.hpp"

namespace layersim::lowering {

struct AttentionOperands {
    TensorId queries;
    TensorId keys;
    TensorId values;
};

/// The positions in the KV cache, which stops growing at the window.
inline double count_cached_positions(const Attention& attention) {
    return attention.window > 0 ? std::min(attention.kv_len, attention.window) : attention.kv_len;
}

inline Attention make_attention(const AttentionOp& op, const LoweringContext& context) {
    const Shape& queries = context.get_input_shape(0);
    const Shape& keys = context.get_input_shape(1);
    const std::size_t head_axis = queries.rank() - 3;
    const double earlier_tokens = op.writes_cache ? context.options.cached_tokens : 0;
    return {.batch = queries.elements(0, head_axis),
            .q_len = static_cast<double>(queries[head_axis + 1]),
            .kv_len = static_cast<double>(keys[head_axis + 1]) + static_cast<double>(op.cached) + earlier_tokens,
            .heads = static_cast<double>(queries[head_axis]),
            .kv_heads = static_cast<double>(keys[head_axis]),
            .head_dim = static_cast<double>(queries.back()),
            .value_dim = static_cast<double>(context.get_input_shape(2).back()),
            .window = static_cast<double>(op.window),
            .causal = op.causal,
            .masked = context.layer().inputs.size() > 3,
            .writes_cache = op.writes_cache && context.options.framework->is_serving_engine,
            .latent = op.latent,
            .cache_type = op.writes_cache ? context.numerics().cache : std::nullopt};
}

inline void add_kv_cache(LoweringContext& context, const Attention& attention, DataType type) {
    Program& program = context.program;
    // transformers caches a window as a view of the prompt's keys, which keeps them all until the next step.
    const bool keeps_prompt = context.options.framework->masks_sliding_window && attention.kv_len == attention.q_len;
    const double position_count = keeps_prompt ? attention.kv_len : count_cached_positions(attention);
    const double elements =
        attention.batch * attention.kv_heads * position_count * attention.kv_elements_per_position();
    const TensorId cache = program.add_persistent(elements, type, MemoryKind::cache);
    if (context.options.framework->is_serving_engine || attention.kv_len == attention.q_len) return;
    // Without paging, appending a token copies all the keys and then all the values.
    const TensorId half = program.add_alias(cache, elements / 2);
    for (int copy = 0; copy < 2; ++copy) {
        program.add_elementwise(
            {.elements = elements / 2, .type = type, .kind = Elementwise::Kind::concat, .flops_per_element = 0},
            {half});
        get_last_elementwise(program).tensor_count = 2;
        program.instructions.back().pointwise = false;
    }
}

/// A GEMM of `q_len` rows for each head. `matmul` gives `n`, `k` and `trans_b`.
inline TensorId add_head_matmul(LoweringContext& context, const Attention& attention, TensorId a, TensorId b,
                                Matmul matmul) {
    Program& program = context.program;
    const DataType type = program[a].type;
    const DataType requested_type = context.numerics().matmuls == DataType::tf32 ? DataType::tf32 : type;
    matmul.batch = attention.batch * attention.heads;
    matmul.m = attention.q_len;
    const TensorId output = program.add_tensor(matmul.batch * matmul.m * matmul.n, type);
    program.add({.descriptor = matmul, .type = context.get_compute_type(requested_type, type, type)},
                Derivative::by_operator, {a, b}, {output});
    return output;
}

inline TensorId add_score_softmax(Program& program, TensorId scores, double position_count, DataType type) {
    const double elements = program[scores].elements;
    const TensorId probabilities = program.add_tensor(elements, type);
    const Normalization softmax{Normalization::Kind::softmax, elements / position_count, position_count};
    program.add({.descriptor = softmax, .type = type}, Derivative::by_operator, {scores}, {probabilities});
    return probabilities;
}

/// The math backend of `scaled_dot_product_attention`. PyTorch's fused kernels take only tensors of rank 4.
inline TensorId add_math_attention(LoweringContext& context, const AttentionOp& op, const Attention& attention,
                                   const AttentionOperands& operands) {
    Program& program = context.program;
    const DataType input_type = program[operands.queries].type;
    const bool upcasts = context.options.framework->upcasts_unfused_attention;
    const DataType type = upcasts ? DataType::fp32 : input_type;
    const auto add_scaling = [&](TensorId input) {
        return program.add_elementwise_like(Derivative::linear, {program.add_cast(input, type)});
    };
    const TensorId queries = add_scaling(operands.queries);
    const TensorId keys = add_scaling(operands.keys);
    TensorId scores = add_head_matmul(context, attention, queries, keys,
                                      {.n = attention.kv_len, .k = attention.head_dim, .trans_b = true});
    if (attention.masked) scores = program.add_elementwise_like(Derivative::identity, {scores, context.get_input(3)});

    TensorId probabilities = add_score_softmax(program, scores, attention.kv_len, type);
    const bool is_compiled = context.options.fusion == Fusion::compiler;
    if (upcasts && !is_compiled) {  // The same releases zero the rows that are fully masked.
        const double elements = program[scores].elements;
        const TensorId is_masked = program.add_elementwise({.elements = elements, .type = DataType::boolean}, {scores});
        const TensorId is_row_masked =
            program.add_reduction({elements / attention.kv_len, attention.kv_len}, is_masked, DataType::boolean);
        probabilities = program.add_elementwise_like(Derivative::linear, {probabilities, is_row_masked});
    }
    if (op.dropout && context.is_training) probabilities = add_dropout(program, probabilities);
    if (!is_compiled) program.add_cast(probabilities, input_type);  // A second result, which the caller discards.
    const TensorId values = program.add_cast(operands.values, type);
    const TensorId output =
        add_head_matmul(context, attention, probabilities, values, {.n = attention.value_dim, .k = attention.kv_len});
    return program.add_cast(output, input_type);
}

inline TensorId add_score_mask(LoweringContext& context, const Attention& attention, TensorId scores,
                               double position_count) {
    Program& program = context.program;
    const double mask_elements = (attention.causal ? attention.q_len : attention.batch) * position_count;
    const TensorId mask =
        attention.masked ? context.get_input(3) : program.add_tensor(mask_elements, program[scores].type);
    const bool is_masked_fill = attention.causal && !program[mask].requires_grad;
    return program.add_elementwise_like(is_masked_fill ? Derivative::linear : Derivative::identity, {scores, mask});
}

/// tanh(scores / cap) * cap
inline TensorId add_score_softcap(Program& program, TensorId scores) {
    for (const Derivative derivative : {Derivative::linear, Derivative::of_output, Derivative::linear}) {
        scores = program.add_elementwise_like(derivative, {scores});
    }
    return scores;
}

/// Appends the sinks to each row of scores, which copies it, and subtracts the row's maximum.
inline TensorId add_sink_scores(Program& program, TensorId scores, double position_count) {
    const double elements = program[scores].elements;
    const TensorId combined = program.add_copy(scores, elements, Elementwise::Access::strided);
    const TensorId maxima =
        program.add_reduction({elements / position_count, position_count}, combined, program[combined].type);
    return program.add_elementwise_like(Derivative::identity, {combined, maxima});
}

/// The last layer of the module that contains the current one.
inline LayerId find_module_end(const LoweringContext& context) {
    const std::string_view name = context.layer().name;
    const std::string_view prefix = name.substr(0, name.rfind('.') + 1);
    LayerId last = context.layer_id();
    while (last + 1 < context.network.size() && context.network[last + 1].name.starts_with(prefix)) ++last;
    return last;
}

/// Two batched GEMMs, with the scores materialized between them.
inline TensorId add_eager_attention(LoweringContext& context, const AttentionOp& op, const Attention& attention,
                                    const AttentionOperands& operands) {
    Program& program = context.program;
    const bool is_hugging_face = context.options.decompositions.hugging_face;
    const bool tracks_references = !context.options.last_references.empty();
    const DataType type = program[operands.queries].type;
    const double matrix_count = attention.batch * attention.heads;
    const double position_count = attention.q_len == 1 ? count_cached_positions(attention) : attention.kv_len;
    // A batched GEMM needs each head's rows contiguous, and grouped heads repeated.
    const auto make_contiguous = [&](TensorId input, double elements) {
        const bool is_contiguous = attention.q_len == 1 && attention.heads == attention.kv_heads;
        return is_contiguous ? program.add_view(input, elements, Derivative::identity)
                             : program.add_copy(input, elements, Elementwise::Access::strided);
    };

    const TensorId queries = make_contiguous(operands.queries, matrix_count * attention.q_len * attention.head_dim);
    const TensorId keys = make_contiguous(operands.keys, matrix_count * position_count * attention.head_dim);
    const TensorId values = make_contiguous(operands.values, matrix_count * position_count * attention.value_dim);
    if (tracks_references && attention.heads > attention.kv_heads) context.extend_lifetime(keys, context.layer_id());
    TensorId scores = add_head_matmul(context, attention, queries, keys,
                                      {.n = position_count, .k = attention.head_dim, .trans_b = true});
    scores = program.add_elementwise_like(Derivative::linear, {scores});
    if (op.softcap) scores = add_score_softcap(program, scores);
    if (op.causal || attention.masked || is_hugging_face) {
        scores = add_score_mask(context, attention, scores, position_count);
    }
    if (op.sinks) scores = add_sink_scores(program, scores, position_count);
    // Mixed precision computes the softmax in fp32, and so do Hugging Face's decoders other than gpt-oss.
    const bool upcasts = context.get_autocast_type() || (is_hugging_face && op.causal && !op.sinks);
    TensorId probabilities = add_score_softmax(program, scores, position_count, upcasts ? DataType::fp32 : type);
    if (op.dropout && context.is_training) probabilities = add_dropout(program, probabilities);
    probabilities = program.add_cast(probabilities, type);
    // Hugging Face returns the probabilities to the enclosing module.
    if (is_hugging_face && tracks_references) context.extend_lifetime(probabilities, find_module_end(context));

    const TensorId output =
        add_head_matmul(context, attention, probabilities, values, {.n = attention.value_dim, .k = position_count});
    return make_contiguous(output, program[output].elements);
}

/// transformers passes a sliding window to `scaled_dot_product_attention` as a mask once the keys fill the window.
inline bool needs_dense_window_mask(const LoweringContext& context, const Attention& attention) {
    return attention.window > 0 && attention.kv_len >= attention.window && context.network.info().hugging_face &&
           context.options.framework->masks_sliding_window && !context.options.selects_flash_kernel &&
           !context.is_recorded;
}

/// Fused attention under a dense mask, which skips neither the positions outside the window nor the future ones.
inline TensorId add_dense_window_attention(LoweringContext& context, const Attention& attention,
                                           AttentionOperands operands, DataType type) {
    Program& program = context.program;
    Attention dense = attention;
    dense.kv_len = std::min(attention.kv_len, attention.window - 1 + attention.q_len);
    dense.window = 0;
    dense.causal = false;
    dense.masked = true;
    // The masked kernel has no grouped-query attention. A single token packs its query heads instead.
    if (dense.kv_heads < dense.heads && dense.q_len > 1) {
        dense.kv_heads = dense.heads;
        const double row_count = dense.batch * dense.heads * dense.kv_len;
        operands.keys = program.add_copy(operands.keys, row_count * dense.head_dim, Elementwise::Access::strided);
        operands.values = program.add_copy(operands.values, row_count * dense.value_dim, Elementwise::Access::strided);
    }
    // The samples share one boolean mask, which each call converts to an additive one.
    const TensorId boolean_mask = program.add_tensor(dense.q_len * dense.kv_len, DataType::boolean);
    const TensorId mask = program.add_elementwise(
        {.elements = dense.batch * dense.q_len * dense.kv_len, .type = type, .flops_per_element = 0}, {boolean_mask});
    const TensorId output = context.add_operator({.descriptor = dense, .type = type, .pass = context.get_pass()},
                                                 {operands.queries, operands.keys, operands.values, mask}, type);
    program.instructions.back().flops = compute_op_cost({.descriptor = attention, .type = type}).flops;
    return output;
}

inline TensorId lower(const AttentionOp& op, LoweringContext& context) {
    const DataType type = context.get_output_type(AutocastPolicy::lower_precision);
    const Attention attention = make_attention(op, context);
    const AttentionOperands operands{context.add_autocast(context.get_input(0), type),
                                     context.add_autocast(context.get_input(1), type),
                                     context.add_autocast(context.get_input(2), type)};
    if (op.writes_cache) add_kv_cache(context, attention, attention.cache_type.value_or(type));
    if (context.options.attention == AttentionImplementation::eager && context.get_pass() == Pass::forward) {
        return add_eager_attention(context, op, attention, operands);
    }
    if (context.options.framework->fused_attention_needs_4d && context.get_input_shape().rank() != 4 &&
        !context.is_recorded) {
        return add_math_attention(context, op, attention, operands);
    }
    if (needs_dense_window_mask(context, attention))
        return add_dense_window_attention(context, attention, operands, type);
    return context.add_operator({.descriptor = attention, .type = type, .pass = context.get_pass()},
                                {operands.queries, operands.keys, operands.values}, type);
}

}  // namespace layersim::lowering
