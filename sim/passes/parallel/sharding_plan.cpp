#include "sim/passes/parallel/sharding_plan.hpp"

#include <algorithm>
#include <functional>
#include <map>
#include <ranges>

#include "sim/support/error.hpp"

namespace layersim {
namespace {

bool is_slice(const Layer& layer) { return layer.is<ViewOp>() && layer.as<ViewOp>()->kind == ViewOp::Kind::slice; }

/// The uses of a layer's output, without slices that nothing reads, such as the KV cache outputs of ONNX attention.
std::size_t count_reads(const Network& network, LayerId id) {
    return static_cast<std::size_t>(std::ranges::count_if(network.get_consumers(id), [&](LayerId consumer) {
        return !is_slice(network[consumer]) || network.consumer_count(consumer) > 0;
    }));
}

void check_heads(const Network& network, LayerId attention, std::int64_t gpu_count) {
    const Layer& layer = network[attention];
    const std::size_t axis = get_head_axis(network.shape(attention));
    const std::int64_t heads = network.shape(layer.inputs[0])[axis];
    const std::int64_t kv_heads = network.shape(layer.inputs[1])[axis];
    if (heads % gpu_count != 0) {
        throw InputError("--tensor-parallel {} does not divide the {} heads (num_attention_heads) of layer '{}'",
                         gpu_count, heads, make_excerpt(layer.name));
    }
    if (kv_heads % gpu_count != 0 && gpu_count % kv_heads != 0) {
        throw InputError(
            "--tensor-parallel {} is neither a divisor nor a multiple of the {} KV heads (num_key_value_heads) of "
            "layer '{}'",
            gpu_count, kv_heads, make_excerpt(layer.name));
    }
}

/// The layers that stay sharded up to one row-parallel layer. They are found backward from that layer, up to the
/// column-parallel layers that produce the shards.
class ShardedRegion {
public:
    ShardedRegion(const Network& network, const ShardingPlan& plan, std::int64_t gpu_count)
        : network_(network), plan_(plan), gpu_count_(gpu_count) {}

    void add_use(LayerId consumer, const InputShard& input) {
        pending_uses_[network_[consumer].inputs[input.input_index]].push_back({consumer, input.shard});
    }

    /// Visits producers after all their consumers. Returns false where one of them cannot be sharded.
    bool propagate() {
        while (!pending_uses_.empty()) {
            const auto node = pending_uses_.extract(pending_uses_.begin());
            const LayerId id = node.key();
            const auto shard = plan_[id].role == ShardingRole::none ? merge_uses(id, node.mapped()) : std::nullopt;
            const auto inputs = shard ? infer_input_shards(network_, id, *shard, gpu_count_) : std::nullopt;
            if (!inputs) return false;
            shards_.emplace(id, *shard);
            if (shard->is_rounded && !indivisible_layer_) indivisible_layer_ = id;
            if (network_[id].is<AttentionOp>()) {
                has_attention_ = true;
                has_replicated_kv_ |= inputs->size() == 1;
            }
            for (const InputShard& input : *inputs) add_use(id, input);
        }
        return true;
    }

    [[nodiscard]] bool has_attention() const { return has_attention_; }

    [[nodiscard]] bool has_column_parallel_layer() const {
        return std::ranges::any_of(
            shards_, [&](const auto& entry) { return splits_output_features(network_, entry.first, entry.second); });
    }

    void commit(ShardingPlan& plan) const {
        for (const auto& [id, shard] : shards_) {
            if (network_[id].is<AttentionOp>()) check_heads(network_, id, gpu_count_);
            plan[id] = {
                splits_output_features(network_, id, shard) ? ShardingRole::column_parallel : ShardingRole::none,
                shard};
        }
        if (!indivisible_layer_) return;
        const Shape& shape = network_.shape(*indivisible_layer_);
        const std::size_t axis = shards_.at(*indivisible_layer_).axis;
        throw InputError("--tensor-parallel {} does not divide axis {} (size {}) of the {} output of layer '{}'",
                         gpu_count_, axis, shape[axis], to_string(shape),
                         make_excerpt(network_[*indivisible_layer_].name));
    }

private:
    struct Use {
        LayerId consumer;
        Shard shard;
    };

    /// The shard that serves all the consumers of a layer's output.
    [[nodiscard]] std::optional<Shard> merge_uses(LayerId id, const std::vector<Use>& uses) const {
        const Shard& first = uses.front().shard;
        if (std::ranges::any_of(uses, [&](const Use& use) { return use.shard.axis != first.axis; }))
            return std::nullopt;
        const bool is_complete = uses.size() == count_reads(network_, id);
        if (is_complete &&
            std::ranges::all_of(uses, [&](const Use& use) { return use.shard.local_size == first.local_size; })) {
            return first;
        }
        return is_complete || has_replicated_kv_ ? merge_slices(id, first) : std::nullopt;
    }

    /// A fused QKV projection whose KV heads are replicated is split unevenly: its shard is the sum of its slices'.
    [[nodiscard]] std::optional<Shard> merge_slices(LayerId id, Shard shard) const {
        const Shape& shape = network_.shape(id);
        std::int64_t size = 0;
        shard.local_size = 0;
        shard.is_rounded = false;
        for (const LayerId consumer : network_.get_consumers(id)) {
            const Shape& slice = network_.shape(consumer);
            if (!is_slice(network_[consumer]) || slice.rank() != shape.rank()) return std::nullopt;
            const auto sharded = shards_.find(consumer);
            size += slice[shard.axis];
            shard.local_size += sharded != shards_.end() ? sharded->second.local_size : slice[shard.axis];
            if (size > shape[shard.axis]) return std::nullopt;
        }
        return size == shape[shard.axis] ? std::optional(shard) : std::nullopt;
    }

    const Network& network_;
    const ShardingPlan& plan_;
    std::int64_t gpu_count_;
    std::map<LayerId, std::vector<Use>, std::greater<>> pending_uses_;
    std::map<LayerId, Shard> shards_;
    std::optional<LayerId> indivisible_layer_;
    bool has_attention_ = false;
    bool has_replicated_kv_ = false;
};

/// Makes the layer row-parallel if its input can come from column-parallel layers without communication.
void plan_pair(const Network& network, LayerId id, std::int64_t gpu_count, ShardingPlan& plan) {
    const Layer& layer = network[id];
    const Shape& input = network.shape(layer.inputs[0]);
    const std::int64_t local_size = compute_local_size(input.back(), gpu_count);
    ShardedRegion region(network, plan, gpu_count);
    region.add_use(id, {0, {input.rank() - 1, local_size}});
    if (layer.inputs.size() > 1) {
        const auto weight = find_weight_shard(network, id, input.back(), local_size);
        if (!weight) return;
        region.add_use(id, *weight);
    }
    if (!region.propagate() || !region.has_column_parallel_layer()) return;
    // Megatron-LM and vLLM replicate a transformer's pooler and classifier.
    const bool is_task_head = network.info().transformer && network.consumer_count(id) == 0 && !region.has_attention();
    if (is_task_head) return;
    region.commit(plan);
    plan[id].role = ShardingRole::row_parallel;
}

/// The largest table that is indexed for each sample. A table of positions is indexed once for the whole batch.
std::optional<LayerId> find_token_embedding(const Network& network) {
    std::optional<LayerId> found;
    std::pair<bool, std::int64_t> best_rank;
    for (LayerId id = 0; id < network.size(); ++id) {
        const auto* embedding = network[id].as<EmbeddingOp>();
        if (embedding == nullptr || network[id].inputs.size() > 1) continue;
        const std::optional<Extents>& indices = network[network[id].inputs[0]].shape;
        const std::pair rank(indices && scales_with_batch(*indices), embedding->rows);
        if (rank <= best_rank) continue;
        best_rank = rank;
        found = id;
    }
    return found;
}

/// The last linear layer with a logit for each token, of those whose output reaches no other parameters.
std::optional<LayerId> find_vocabulary_projection(const Network& network, std::int64_t vocab_size) {
    std::vector<bool> reaches_parameters(network.size());
    for (const LayerId id : std::views::iota(LayerId{0}, network.size()) | std::views::reverse) {
        const Layer& layer = network[id];
        const auto* linear = layer.as<LinearOp>();
        if (linear != nullptr && linear->out_features == vocab_size && !reaches_parameters[id]) return id;
        if (!reaches_parameters[id] && !layer.is<LinearOp, ExpertsOp, ConvOp, NormOp, RecurrentOp>()) continue;
        for (const LayerId input : layer.inputs) reaches_parameters[input] = true;
    }
    return std::nullopt;
}

/// Its weight and bias are sharded with it where they are inputs of the layer.
void plan_vocabulary_projection(const Network& network, LayerId id, std::int64_t gpu_count, ShardingPlan& plan) {
    const Shape& logits = network.shape(id);
    const Shard shard{logits.rank() - 1, compute_local_size(logits.back(), gpu_count)};
    const std::optional<InputShards> parameters = infer_input_shards(network, id, shard, gpu_count);
    if (!parameters) return;
    ShardedRegion region(network, plan, gpu_count);
    for (const InputShard& parameter : *parameters) region.add_use(id, parameter);
    if (!region.propagate()) return;
    region.commit(plan);
    plan[id] = {ShardingRole::vocabulary_projection, shard};
}

void plan_vocabulary(const Network& network, std::int64_t gpu_count, ShardingPlan& plan) {
    const std::optional<LayerId> token_embedding = find_token_embedding(network);
    if (!token_embedding) return;
    const std::int64_t vocab_size = network[*token_embedding].as<EmbeddingOp>()->rows;
    for (LayerId id = 0; id < network.size(); ++id) {
        const auto* embedding = network[id].as<EmbeddingOp>();
        const bool is_tied = embedding != nullptr && embedding->rows == vocab_size && network[id].shares_weights &&
                             network[id].inputs.size() == 1;
        if (id == *token_embedding || is_tied) plan[id].role = ShardingRole::vocabulary_embedding;
    }
    if (const std::optional<LayerId> id = find_vocabulary_projection(network, vocab_size)) {
        plan_vocabulary_projection(network, *id, gpu_count, plan);
    }
}

}  // namespace

ShardingPlan plan_sharding(const Network& network, std::int64_t gpu_count) {
    ShardingPlan plan(network.size());
    plan_vocabulary(network, gpu_count, plan);
    for (LayerId id = 0; id < network.size(); ++id) {
        const Layer& layer = network[id];
        if (layer.is<LinearOp, ExpertsOp>() && plan[id].role == ShardingRole::none)
            plan_pair(network, id, gpu_count, plan);
        const auto* weight = layer.as<WeightOp>();
        if (weight != nullptr && weight->shard_axis && network.consumer_count(id) == 0) {
            const std::size_t axis = network.shape(id).normalize_axis(*weight->shard_axis);
            plan[id].shard = {axis, compute_local_size(network.shape(id)[axis], gpu_count)};
        }
    }
    if (!std::ranges::contains(plan, ShardingRole::row_parallel, &LayerPlacement::role)) {
        throw InputError(
            "--tensor-parallel {} finds nothing to shard in '{}': it needs two linear layers with only elementwise "
            "operators or attention between them; use --data-parallel instead",
            gpu_count, make_excerpt(network.info().name));
    }
    return plan;
}

}  // namespace layersim
