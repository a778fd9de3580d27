#pragma once

#include <optional>
#include <vector>

#include "sim/passes/parallel/sharding_rules.hpp"

namespace layersim {

enum class ShardingRole : std::uint8_t {
    none,                   ///< Replicated or, where it has a shard, between the two layers of a pair.
    column_parallel,        ///< Computes a shard of its output features.
    row_parallel,           ///< Reads a shard of its input features, and gives a partial sum.
    vocabulary_embedding,   ///< Holds a shard of the table's rows, and gives a partial sum.
    vocabulary_projection,  ///< Column-parallel, with its logits gathered.
};

struct LayerPlacement {
    ShardingRole role = ShardingRole::none;
    std::optional<Shard> shard;  ///< Of the output.
};

/// By layer id.
using ShardingPlan = std::vector<LayerPlacement>;

/// Megatron-LM's layout, found from the graph's structure.
/// Throws an InputError where the graph has no pair to shard, or `gpu_count` does not divide the heads of one.
ShardingPlan plan_sharding(const Network& network, std::int64_t gpu_count);

}  // namespace layersim
