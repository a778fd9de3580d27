#include <algorithm>
#include <ranges>

#include "sim/passes/parallel/sharding_plan.hpp"
#include "sim/passes/passes.hpp"
#include "sim/support/error.hpp"
#include "sim/support/format.hpp"

namespace layersim {
namespace {

/// For each layer whose output is a partial sum, the row-parallel layer that began it.
using PartialSums = std::vector<std::optional<LayerId>>;

bool has_function(const Layer& layer, PointwiseOp::Function function) {
    return layer.is<PointwiseOp>() && layer.as<PointwiseOp>()->function == function;
}

bool is_sum(const Layer& layer) {
    return (layer.is<ReduceOp>() && layer.as<ReduceOp>()->function == ReduceOp::Function::sum) ||
           (has_function(layer, PointwiseOp::Function::add) && layer.inputs.size() > 1);
}

bool is_gather(const Layer& layer) { return layer.is<CopyOp>() && layer.as<CopyOp>()->kind == CopyOp::Kind::gather; }

/// Whether the layer gives a partial sum when `partial_count` of its inputs are partial sums.
bool is_linear_in_partial_sums(const Network& network, const Layer& layer, std::size_t partial_count) {
    if (has_function(layer, PointwiseOp::Function::mul) || is_gather(layer)) return partial_count == 1;
    // One GPU adds the experts' biases to its own term.
    const auto is_expert_bias = [&](LayerId input) {
        return is_gather(network[input]) && network[network[input].inputs[0]].is<WeightOp>();
    };
    const auto bias_count = static_cast<std::size_t>(std::ranges::count_if(layer.inputs, is_expert_bias));
    return (is_sum(layer) || layer.is<ViewOp>()) && partial_count + bias_count == layer.inputs.size();
}

/// An all-reduce commutes with linear operators. It moves past those that lead to a sum, such as that of a token's
/// experts, so that one all-reduce serves all the terms.
PartialSums find_partial_sums(const Network& network, const ShardingPlan& plan) {
    PartialSums origins(network.size());
    const auto is_deferrable = [&](LayerId id) { return origins[id] && network.consumer_count(id) == 1; };
    for (LayerId id = 0; id < network.size(); ++id) {
        const Layer& layer = network[id];
        const auto partial_count = static_cast<std::size_t>(std::ranges::count_if(layer.inputs, is_deferrable));
        if (plan[id].role == ShardingRole::row_parallel) {
            origins[id] = id;
        } else if (partial_count > 0 && is_linear_in_partial_sums(network, layer, partial_count)) {
            origins[id] = origins[*std::ranges::find_if(layer.inputs, is_deferrable)];
        }
    }
    for (const LayerId id : std::views::iota(LayerId{0}, network.size()) | std::views::reverse) {
        if (!origins[id] || origins[id] == id || is_sum(network[id])) continue;
        if (!is_deferrable(id) || !origins[network.get_consumers(id).front()]) origins[id].reset();
    }
    return origins;
}

/// Whether the layer's one consumer takes its output as a partial sum.
bool defers_all_reduce(const Network& network, const PartialSums& origins, LayerId id) {
    if (network.consumer_count(id) != 1) return false;
    const LayerId consumer = network.get_consumers(id).front();
    return origins[consumer] && origins[consumer] != consumer;
}

/// "layers.0.mlp.all_reduce" for "layers.0.mlp.down_proj": the collective belongs to the enclosing module.
std::string make_all_reduce_name(std::string_view layer_name) {
    const std::size_t separator = layer_name.find_last_of("./");
    if (separator == std::string_view::npos) return format_text("{}.all_reduce", layer_name);
    return format_text("{}all_reduce", layer_name.substr(0, separator + 1));
}

/// The shape of a layer's output at any batch.
Extents infer_extents(const Network& network, LayerId id) {
    Extents extents = make_fixed_extents(network.shape(id));
    const auto has_batch_axis = [&](LayerId each) {
        return network[each].shape && scales_with_batch(*network[each].shape);
    };
    if (std::ranges::none_of(std::views::iota(LayerId{0}, network.size()), has_batch_axis)) return extents;
    std::vector<Shape> doubled;
    network.infer_shapes(2 * network.batch(), doubled);
    for (std::size_t axis = 0; axis < extents.size(); ++axis) {
        const std::int64_t growth = doubled[id][axis] - extents[axis].fixed;
        extents[axis] = {extents[axis].fixed - growth, growth / network.batch()};
    }
    return extents;
}

/// Whether a layer that depends on this one states its shape, and so cannot take a padded tensor.
bool reaches_explicit_shape(const Network& network, LayerId id) {
    std::vector<bool> is_dependent(network.size());
    is_dependent[id] = true;
    for (LayerId later = id + 1; later < network.size(); ++later) {
        const Layer& layer = network[later];
        is_dependent[later] = std::ranges::any_of(layer.inputs, [&](LayerId input) { return is_dependent[input]; });
        if (is_dependent[later] && (layer.shape || layer.inputs.size() > 1)) return true;
    }
    return false;
}

/// The logits of all GPUs. The vocabulary is padded to a multiple of their number.
Extents make_gathered_extents(const Network& network, LayerId id, std::int64_t padded_vocab_size) {
    Extents extents = infer_extents(network, id);
    if (!reaches_explicit_shape(network, id)) extents.back().fixed = padded_vocab_size;
    return extents;
}

void shard_explicit_shape(Layer& layer, const Shard& shard, const Shape& shape, std::int64_t gpu_count) {
    // An expand may state fewer axes than it has. It then broadcasts the sharded input.
    const std::size_t distance_from_end = shape.rank() - shard.axis;
    if (!layer.shape || layer.shape->size() < distance_from_end) return;
    Extent& extent = (*layer.shape)[layer.shape->size() - distance_from_end];
    const std::int64_t size = shape[shard.axis];
    if (extent == kInferredExtent || extent == Extent{.fixed = 1}) return;
    const auto fixed = scale_exactly(extent.fixed, shard.local_size, size);
    const auto per_sample = scale_exactly(extent.per_sample, shard.local_size, size);
    if (!fixed || !per_sample) {
        throw InputError("--tensor-parallel {} does not divide axis {} of the output of layer '{}' at every batch size",
                         gpu_count, shard.axis, make_excerpt(layer.name));
    }
    extent = {*fixed, *per_sample};
}

/// The layer with the sizes of one GPU. `Network::add` infers its input features again.
Layer make_local_layer(const Network& network, LayerId id, const LayerPlacement& placement, std::int64_t gpu_count) {
    Layer layer = network[id];
    const std::optional<Shard>& shard = placement.shard;
    const bool splits_features = shard && splits_output_features(network, id, *shard);
    std::visit(
        [&](auto& op) {
            if constexpr (requires { op.out_features; }) {
                op.in_features = 0;
                if (splits_features) op.out_features = shard->local_size;
            }
        },
        layer.operation);
    if (auto* experts = std::get_if<ExpertsOp>(&layer.operation); experts != nullptr && shard && !splits_features) {
        experts->experts = experts->top_k = shard->local_size;
    }
    if (placement.role == ShardingRole::vocabulary_embedding) {
        auto& embedding = std::get<EmbeddingOp>(layer.operation);
        embedding.rows = compute_local_size(embedding.rows, gpu_count);
    }
    if (shard) shard_explicit_shape(layer, *shard, network.shape(id), gpu_count);
    return layer;
}

void check_not_distributed(const Network& network, std::int64_t gpu_count) {
    if (network.info().recorded_step) {
        throw InputError(
            "--tensor-parallel {} cannot shard '{}', a profiler trace; import the model with layersim.from_torch, or "
            "pass its config.json",
            gpu_count, make_excerpt(network.info().name));
    }
    for (LayerId id = 0; id < network.size(); ++id) {
        if (!network[id].is<CollectiveOp>()) continue;
        throw InputError(
            "--tensor-parallel {} cannot shard '{}' again: layer '{}' is a collective; pass the whole model", gpu_count,
            make_excerpt(network.info().name), make_excerpt(network[id].name));
    }
}

/// The plan of an imported graph may miss layers that its author would shard, so the prediction reports its coverage.
std::optional<std::string> describe_coverage(const Network& network, const ShardingPlan& plan) {
    std::int64_t linear_count = 0;
    std::int64_t sharded_count = 0;
    for (LayerId id = 0; id < network.size(); ++id) {
        if (!network[id].is<LinearOp, ExpertsOp, ConvOp, RecurrentOp>()) continue;
        linear_count += network[id].count;
        if (plan[id].role != ShardingRole::none || plan[id].shard) sharded_count += network[id].count;
    }
    if (network.info().config || sharded_count == linear_count) return std::nullopt;
    return format_text(
        "Tensor parallelism shards {} of the {} linear and convolution layers; the others are replicated.",
        sharded_count, linear_count);
}

}  // namespace

std::optional<Network> apply_tensor_parallelism(const Network& network, const GraphPassOptions& options) {
    const std::int64_t gpu_count = options.tensor_parallel;
    if (gpu_count == 1) return std::nullopt;
    check_not_distributed(network, gpu_count);
    const ShardingPlan plan = plan_sharding(network, gpu_count);
    const PartialSums origins = find_partial_sums(network, plan);

    Network local(network.info(), network.batch());
    std::vector<LayerId> local_ids(network.size());
    for (LayerId id = 0; id < network.size(); ++id) {
        const auto add_collective = [&](std::string name, Collective::Kind kind, std::optional<Extents> shape = {}) {
            local_ids[id] = local.add({.name = std::move(name),
                                       .operation = CollectiveOp{kind, gpu_count},
                                       .inputs = {local_ids[id]},
                                       .shape = std::move(shape),
                                       .count = network[id].count,
                                       .checkpoint = network[id].checkpoint});
        };
        Layer layer = make_local_layer(network, id, plan[id], gpu_count);
        for (LayerId& input : layer.inputs) input = local_ids[input];
        local_ids[id] = local.add(std::move(layer));

        if (plan[id].role == ShardingRole::vocabulary_embedding) {
            add_collective(network[id].name + ".all_reduce", Collective::Kind::all_reduce);
        } else if (plan[id].role == ShardingRole::vocabulary_projection) {
            add_collective(network[id].name + ".all_gather", Collective::Kind::all_gather,
                           make_gathered_extents(network, id, local.shape(local_ids[id]).back() * gpu_count));
        } else if (origins[id] && !defers_all_reduce(network, origins, id)) {
            add_collective(make_all_reduce_name(network[*origins[id]].name), Collective::Kind::all_reduce);
        }
    }
    if (auto note = describe_coverage(network, plan)) local.info().notes.push_back(std::move(*note));
    return local;
}

}  // namespace layersim
