#include "sim/importers/huggingface/block_builder.hpp"

#include <algorithm>
#include <utility>

#include "sim/support/format.hpp"
#include "sim/support/text.hpp"

namespace layersim {
namespace {

PointwiseOp::Function get_activation_function(std::string_view name) {
    using enum PointwiseOp::Function;
    if (name.contains("gelu")) return gelu;
    return name.starts_with("relu") ? relu : silu;
}

}  // namespace

BlockBuilder::BlockBuilder(const TransformerConfig& config, const TransformerBuildOptions& options, Network& network)
    : config_(config), family_(config.family), options_(options), network_(network) {}

LayerId BlockBuilder::add(Layer layer) {
    layer.name.insert(0, prefix_);
    layer.count = count_;
    return network_.add(std::move(layer));
}

LayerId BlockBuilder::add(std::string_view name, Operation operation, std::vector<LayerId> inputs) {
    return add({std::string(name), std::move(operation), std::move(inputs)});
}

LayerId BlockBuilder::add(std::string_view name, Operation operation, std::vector<LayerId> inputs,
                          const Shape& sample) {
    return add({std::string(name), std::move(operation), std::move(inputs), make_batched_extents(sample)});
}

LayerId BlockBuilder::add_weight(std::string_view name, const Shape& shape, std::optional<std::int64_t> shard_axis) {
    return add({std::string(name), WeightOp{.shard_axis = shard_axis}, {}, make_fixed_extents(shape)});
}

LayerId BlockBuilder::add_with_format(Layer layer, const std::optional<WeightFormat>& format) {
    layer.weight_dtype = format ? format->type : options_.unquantized_weight_dtype;
    if (format) layer.bytes_per_weight = format->compute_bytes_per_weight(network_.shape(layer.inputs[0]).back());
    return add(std::move(layer));
}

LayerId BlockBuilder::add_linear(std::string_view name, LayerId source, std::int64_t features, bool bias) {
    return add_with_format({std::string(name), LinearOp{.out_features = features, .bias = bias}, {source}},
                           std::nullopt);
}

std::optional<WeightFormat> BlockBuilder::get_format(Projection projection) const {
    return options_.uses_checkpoint_formats ? formats_[std::to_underlying(projection)] : options_.block_format;
}

LayerId BlockBuilder::add_block_layer(Layer layer, Projection projection) {
    const std::optional<WeightFormat> format = get_format(projection);
    // With no format from either source, the scenario's types apply.
    return format || options_.uses_checkpoint_formats ? add_with_format(std::move(layer), format)
                                                      : add(std::move(layer));
}

LayerId BlockBuilder::add_projection(std::string_view name, Projection projection, LayerId source,
                                     std::int64_t features, bool bias) {
    return add_block_layer({std::string(name), LinearOp{.out_features = features, .bias = bias}, {source}}, projection);
}

bool BlockBuilder::fuses(std::initializer_list<Projection> projections) const {
    const auto has_same_format = [&](Projection each) { return get_format(each) == get_format(*projections.begin()); };
    return (options_.serving || family_.fused_projections) && std::ranges::all_of(projections, has_same_format);
}

LayerId BlockBuilder::add_norm(std::string_view name, LayerId source) {
    return add(name, NormOp{family_.norm == ModelFamily::Norm::rms ? NormOp::Kind::rms : NormOp::Kind::layer},
               {source});
}

LayerId BlockBuilder::add_pointwise(std::string_view name, Function function, std::vector<LayerId> inputs) {
    return add(name, PointwiseOp{function, options_.serving && function == Function::rope}, std::move(inputs));
}

LayerId BlockBuilder::add_activation(std::string_view name, LayerId source) {
    return add_pointwise(name, get_activation_function(config_.activation), {source});
}

LayerId BlockBuilder::add_dropout(std::string_view name, LayerId source, bool is_enabled) {
    return is_enabled && !options_.serving && options_.phase == Phase::step
               ? add_pointwise(name, Function::dropout, {source})
               : source;
}

LayerId BlockBuilder::add_slice(std::string_view name, LayerId source, std::int64_t features) {
    return add(name, ViewOp{ViewOp::Kind::slice}, {source}, {get_length(source), features});
}

/// [batch, positions, heads * dim] as [batch, heads, positions, dim].
LayerId BlockBuilder::split_heads(std::string_view name, LayerId source, std::int64_t heads) {
    const auto dim = static_cast<std::int64_t>(network_.shape(source).elements(2)) / heads;
    return add(name, ViewOp{ViewOp::Kind::reshape}, {source}, {heads, get_length(source), dim});
}

LayerId BlockBuilder::add_attention(std::string_view name, const QueryKeyValue& heads, AttentionOp op) {
    op.dropout = config_.dropout.attention;
    op.softcap = config_.has_attention_softcapping;
    op.sinks = family_.has_attention_sinks;
    return add(name, op, {heads.queries, heads.keys, heads.values});
}

LayerId BlockBuilder::add_output_projection(std::string_view name, LayerId attention_output) {
    const Shape head_shape = network_.shape(attention_output);
    const LayerId merged = add(format_text("{}.merge", name), ViewOp{ViewOp::Kind::reshape}, {attention_output},
                               {head_shape[2], head_shape[1] * head_shape[3]});
    return add_projection(format_text("{}.o_proj", name), Projection::output, merged, config_.hidden,
                          family_.output_bias);
}

BlockBuilder::QueryKeyValue BlockBuilder::add_qkv_projections(LayerId source) {
    const std::int64_t query_width = config_.heads * config_.head_dim;
    const std::int64_t key_width = config_.kv_heads * config_.head_dim;
    const bool rotary = family_.positions == ModelFamily::PositionEncoding::rotary;
    const bool bias = family_.qkv_bias;
    if (!fuses({Projection::query, Projection::key, Projection::value})) {
        return {add_projection("attn.q_proj", Projection::query, source, query_width, bias),
                add_projection("attn.k_proj", Projection::key, source, key_width, bias),
                add_projection("attn.v_proj", Projection::value, source, key_width, bias)};
    }
    const LayerId fused = add_projection("attn.qkv_proj", Projection::query, source, query_width + 2 * key_width, bias);
    LayerId rotated = fused;
    if (options_.serving && rotary && !family_.has_qk_norm) {
        rotated = add_pointwise("attn.rope", Function::rope, {add_slice("attn.qk", fused, query_width + key_width)});
    }
    return {add_slice("attn.q", rotated, query_width), add_slice("attn.k", rotated, key_width),
            add_slice("attn.v", fused, key_width)};
}

LayerId BlockBuilder::add_self_attention(LayerId source, const AttentionOp& op) {
    QueryKeyValue heads = add_qkv_projections(source);
    if (family_.has_qk_norm) {
        const std::int64_t length = get_length(source);
        heads.queries = add_norm("attn.q_norm", add("attn.q_rows", ViewOp{ViewOp::Kind::reshape}, {heads.queries},
                                                    {length, config_.heads, config_.head_dim}));
        heads.keys = add_norm("attn.k_norm", add("attn.k_rows", ViewOp{ViewOp::Kind::reshape}, {heads.keys},
                                                 {length, config_.kv_heads, config_.head_dim}));
    }
    const bool is_rotated =
        options_.serving && !family_.has_qk_norm && fuses({Projection::query, Projection::key, Projection::value});
    if (family_.positions == ModelFamily::PositionEncoding::rotary && !is_rotated) {
        heads.queries = add_pointwise("attn.q_rope", Function::rope, {heads.queries});
        heads.keys = add_pointwise("attn.k_rope", Function::rope, {heads.keys});
    }
    if (family_.has_attention_sinks) add_weight("attn.sinks", {config_.heads}, 0);
    heads = {split_heads("attn.q_heads", heads.queries, config_.heads),
             split_heads("attn.k_heads", heads.keys, config_.kv_heads),
             split_heads("attn.v_heads", heads.values, config_.kv_heads)};
    return add_output_projection("attn", add_attention("attn", heads, op));
}

LayerId BlockBuilder::add_cross_attention(LayerId source, LayerId encoder_output) {
    const std::int64_t width = config_.heads * config_.head_dim;
    // Prefill caches the keys and values of the encoder's output.
    const auto add_encoder_projection = [&](std::string_view name, Projection projection) {
        if (options_.phase == Phase::decode) {
            return add({.name = std::string(name),
                        .operation = InputOp{},
                        .shape = make_batched_extents({config_.heads, options_.seq_len, config_.head_dim}),
                        .is_cache = true});
        }
        const LayerId projected = add_block_layer({.name = format_text("{}_proj", name),
                                                   .operation = LinearOp{.out_features = width},
                                                   .inputs = {encoder_output},
                                                   .is_cache = options_.use_cache},
                                                  projection);
        return split_heads(format_text("{}_heads", name), projected, config_.heads);
    };
    const LayerId queries = add_projection("cross_attn.q_proj", Projection::query, source, width, false);
    const QueryKeyValue heads{split_heads("cross_attn.q_heads", queries, config_.heads),
                              add_encoder_projection("cross_attn.k", Projection::key),
                              add_encoder_projection("cross_attn.v", Projection::value)};
    return add_output_projection("cross_attn", add_attention("cross_attn", heads, {}));
}

LayerId BlockBuilder::add_mlp(const std::string& name, LayerId source, std::int64_t width, bool is_shared_expert) {
    const Projection gate = is_shared_expert ? Projection::shared_gate : Projection::gate;
    const Projection up = is_shared_expert ? Projection::shared_up : Projection::up;
    const Projection down = is_shared_expert ? Projection::shared_down : Projection::down;
    const bool bias = family_.mlp_bias;
    LayerId intermediate = 0;
    if (!family_.gated_mlp) {
        intermediate = add_activation(name + ".act", add_projection(name + ".up_proj", up, source, width, bias));
    } else if (!fuses({gate, up})) {
        const LayerId gated =
            add_activation(name + ".act", add_projection(name + ".gate_proj", gate, source, width, bias));
        intermediate = add_pointwise(name + ".mul", Function::mul,
                                     {gated, add_projection(name + ".up_proj", up, source, width, bias)});
    } else if (const LayerId fused = add_projection(name + ".gate_up_proj", gate, source, 2 * width, bias);
               options_.serving) {
        intermediate = add_pointwise(name + ".act", Function::gated_activation, {fused});
    } else {
        const LayerId gated = add_activation(name + ".act", add_slice(name + ".gate", fused, width));
        intermediate = add_pointwise(name + ".mul", Function::mul, {gated, add_slice(name + ".up", fused, width)});
    }
    return add_projection(name + ".down_proj", down, intermediate, config_.hidden, bias);
}

LayerId BlockBuilder::add_mixture_of_experts(LayerId source) {
    const ExpertSizes& sizes = config_.experts;
    const std::int64_t length = get_length(source);
    const auto add_expert_linear = [&](std::string_view name, Projection projection, LayerId rows,
                                       std::int64_t features) {
        return add_block_layer(
            {std::string(name), ExpertsOp{sizes.count, sizes.top_k, features, 0, family_.mlp_bias}, {rows}},
            projection);
    };
    const LayerId logits = add_linear("moe.router", source, sizes.count, family_.mlp_bias);
    const LayerId routing_weights = add("moe.top_k", CopyOp{CopyOp::Kind::sort},
                                        {add("moe.softmax", SoftmaxOp{}, {logits})}, {length, sizes.top_k, 1});
    const LayerId rows =
        add("moe.dispatch", CopyOp{CopyOp::Kind::gather}, {source}, {length, sizes.top_k, config_.hidden});
    const LayerId intermediate =
        add_pointwise("moe.act", Function::gated_activation,
                      {add_expert_linear("moe.gate_up_proj", Projection::expert_gate_up, rows, 2 * sizes.width)});
    const LayerId weighted = add_pointwise(
        "moe.weigh", Function::mul,
        {add_expert_linear("moe.down_proj", Projection::expert_down, intermediate, config_.hidden), routing_weights});
    const LayerId routed = add("moe.combine", ReduceOp{ReduceOp::Function::sum, {2}}, {weighted});
    if (sizes.shared_width == 0) return routed;

    LayerId shared = add_mlp("moe.shared", source, sizes.shared_width, true);
    if (family_.gates_shared_expert) {
        const LayerId gate =
            add_pointwise("moe.shared.sigmoid", Function::sigmoid, {add_linear("moe.shared.router", source, 1, false)});
        shared = add_pointwise("moe.shared.weigh", Function::mul, {shared, gate});
    }
    return add_pointwise("moe.shared.add", Function::add, {routed, shared});
}

template <class Branch>
LayerId BlockBuilder::add_residual(std::string_view name, LayerId source, const Branch& branch) {
    using enum ModelFamily::NormPlacement;
    const auto make_name = [&](std::string_view suffix) { return std::string(name).append(suffix); };
    LayerId result = branch(family_.norm_placement == post_norm ? source : add_norm(make_name("_norm"), source));
    if (family_.norm_placement == sandwich) result = add_norm(make_name(".post_norm"), result);
    result = add_pointwise(make_name(".add"), Function::add,
                           {source, add_dropout(make_name(".dropout"), result, config_.dropout.residual)});
    return family_.norm_placement == post_norm ? add_norm(make_name("_norm"), result) : result;
}

LayerId BlockBuilder::add_stack(std::string_view name, std::span<const BlockGroup> groups, LayerId source, bool causal,
                                std::optional<LayerId> encoder_output) {
    if (family_.positions == ModelFamily::PositionEncoding::relative) {
        add_weight(format_text("{}.relative_bias", name), {config_.position_rows, config_.heads}, 1);
    }
    for (const BlockGroup& group : groups) {
        prefix_ = format_text("{}.{}.", name, group.first);
        count_ = group.count;
        formats_ = group.formats;
        const AttentionOp op{
            .causal = causal,
            .window = group.sliding ? config_.window : 0,
            .writes_cache = causal && (options_.serving || options_.use_cache || options_.phase != Phase::step)};
        source = add_residual("attn", source, [&](LayerId normed) {
            return config_.latent.cache_rank > 0 ? add_latent_attention(normed, op) : add_self_attention(normed, op);
        });
        if (encoder_output) {
            source = add_residual("cross_attn", source,
                                  [&](LayerId normed) { return add_cross_attention(normed, *encoder_output); });
        }
        source = add_residual(group.sparse ? "moe" : "mlp", source, [&](LayerId normed) {
            return group.sparse ? add_mixture_of_experts(normed) : add_mlp("mlp", normed, config_.mlp_width, false);
        });
    }
    prefix_.clear();
    count_ = 1;
    return family_.norm_placement == ModelFamily::NormPlacement::post_norm
               ? source
               : add_norm(format_text("{}.final_norm", name), source);
}

}  // namespace layersim
