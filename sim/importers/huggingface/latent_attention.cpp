#include "sim/importers/huggingface/block_builder.hpp"
#include "sim/support/format.hpp"

// DeepSeek's multi-head latent attention. A head's query and key have a rotary part and one without positions (nope).

namespace layersim {

LayerId BlockBuilder::add_latent_attention(LayerId source, const AttentionOp& op) {
    const LatentSizes& latent = config_.latent;
    const std::int64_t heads = config_.heads;
    LayerId queries = source;
    if (latent.query_rank > 0) {
        queries = add_norm("attn.q_a_norm", add_projection("attn.q_a_proj", Projection::query_down, source,
                                                           latent.query_rank, family_.qkv_bias));
    }
    queries = add_projection(latent.query_rank > 0 ? "attn.q_b_proj" : "attn.q_proj", Projection::query, queries,
                             heads * config_.head_dim, false);
    const LayerId fused = add_projection("attn.kv_a_proj", Projection::kv_down, source,
                                         latent.cache_rank + latent.rotary_dim, family_.qkv_bias);
    LatentOperands operands{};
    operands.compressed = add_norm("attn.kv_a_norm", add_slice("attn.kv", fused, latent.cache_rank));
    operands.query_rope =
        add_pointwise("attn.q_rope", Function::rope, {add_slice("attn.q_rotary", queries, heads * latent.rotary_dim)});
    operands.key_rope =
        add_pointwise("attn.k_rope", Function::rope, {add_slice("attn.k_rotary", fused, latent.rotary_dim)});
    operands.query_nope = add_slice("attn.q_plain", queries, heads * (config_.head_dim - latent.rotary_dim));
    const bool absorbs = options_.phase == Phase::decode && !expands_latent_cache(config_, options_);
    return add_output_projection("attn",
                                 absorbs ? add_absorbed_attention(operands, op) : add_expanded_attention(operands, op));
}

/// Expands the latent into keys and values. Only the latent is cached.
LayerId BlockBuilder::add_expanded_attention(LatentOperands operands, AttentionOp op) {
    const LatentSizes& latent = config_.latent;
    const std::int64_t heads = config_.heads;
    const std::int64_t nope_dim = config_.head_dim - latent.rotary_dim;
    const std::int64_t q_len = get_length(operands.compressed);
    const std::int64_t kv_len = options_.cached_tokens + q_len;
    const Shape cache_shape{kv_len, latent.cache_rank + latent.rotary_dim};
    // A generation counts its cache in the last decoding step, so prefill has none.
    if (op.writes_cache && options_.phase != Phase::prefill) {
        const LayerId cache = add({.name = "attn.cache",
                                   .operation = InputOp{},
                                   .shape = make_batched_extents(cache_shape),
                                   .dtype = options_.cache_dtype,
                                   .is_cache = true});
        if (options_.phase == Phase::decode) {
            const LayerId appended =
                add("attn.cache_append", CopyOp{}, {cache, operands.compressed, operands.key_rope}, cache_shape);
            operands.compressed = add_slice("attn.cached_kv", appended, latent.cache_rank);
            operands.key_rope = add_slice("attn.cached_k_rotary", appended, latent.rotary_dim);
        }
    }
    op.writes_cache = false;
    const LayerId expanded = add_projection("attn.kv_b_proj", Projection::kv_up, operands.compressed,
                                            heads * (nope_dim + config_.value_dim), false);
    const QueryKeyValue qkv{
        add("attn.q_heads", CopyOp{}, {add("attn.q", ConcatOp{-1}, {operands.query_nope, operands.query_rope})},
            {heads, q_len, config_.head_dim}),
        add("attn.k_heads", CopyOp{}, {add_slice("attn.k_plain", expanded, heads * nope_dim), operands.key_rope},
            {heads, kv_len, config_.head_dim}),
        split_heads("attn.v_heads", add_slice("attn.v", expanded, heads * config_.value_dim), heads)};
    return add_attention("attn", qkv, op);
}

/// One token attends to the latent itself: the up-projections are absorbed into its query and its output.
LayerId BlockBuilder::add_absorbed_attention(const LatentOperands& operands, AttentionOp op) {
    const LatentSizes& latent = config_.latent;
    const std::int64_t heads = config_.heads;
    const std::int64_t cached_dim = latent.cache_rank + latent.rotary_dim;
    const auto add_per_head_linear = [&](std::string_view name, LayerId input, std::int64_t in_features,
                                         std::int64_t out_features) {
        const LayerId rows =
            add(format_text("{}_rows", name), ViewOp{ViewOp::Kind::reshape}, {input}, {1, heads, in_features});
        return add_block_layer(
            {std::string(name), ExpertsOp{.experts = heads, .top_k = heads, .out_features = out_features}, {rows}},
            Projection::kv_up);
    };
    const LayerId absorbed =
        add_per_head_linear("attn.k_up", operands.query_nope, config_.head_dim - latent.rotary_dim, latent.cache_rank);
    op.latent = true;
    const QueryKeyValue qkv{add("attn.q_heads", CopyOp{}, {absorbed, operands.query_rope}, {heads, 1, cached_dim}),
                            add("attn.k_heads", CopyOp{}, {operands.compressed, operands.key_rope}, {1, 1, cached_dim}),
                            split_heads("attn.v_heads", operands.compressed, 1)};
    const LayerId values =
        add_per_head_linear("attn.v_up", add_attention("attn", qkv, op), latent.cache_rank, config_.value_dim);
    return split_heads("attn.out_heads", values, heads);
}

}  // namespace layersim
