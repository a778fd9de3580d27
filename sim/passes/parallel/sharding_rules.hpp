#pragma once

#include <optional>
#include <vector>

#include "sim/graph/network.hpp"

namespace layersim {

/// The part of a tensor that one GPU holds: `local_size` of the indices of `axis`.
struct Shard {
    std::size_t axis = 0;
    std::int64_t local_size = 1;
    /// Where the axis merges several, the product of those outside the split one: the batch size in [batch * heads].
    std::int64_t outer_size = 1;
    bool is_rounded = false;  ///< The consumer's fraction of the axis is not a whole number of indices.
};

struct InputShard {
    std::size_t input_index = 0;
    Shard shard;
};

/// The shards of a layer's inputs. Inputs that are not listed are replicated.
using InputShards = std::vector<InputShard>;

/// Propagates a shard from a layer's output to its inputs. Returns nullopt where the layer cannot compute that shard
/// without communication, such as a norm over the split axis.
std::optional<InputShards> infer_input_shards(const Network& network, LayerId id, const Shard& output,
                                              std::int64_t gpu_count);

/// The shard of a linear layer's weight that is an input of the layer, split along its axis of `size` indices.
std::optional<InputShard> find_weight_shard(const Network& network, LayerId id, std::int64_t size,
                                            std::int64_t local_size);

/// Whether the shard splits the features that a linear or experts layer produces, which makes it column-parallel.
bool splits_output_features(const Network& network, LayerId id, const Shard& output);

/// The axis of the heads in the operands and the output of attention.
inline std::size_t get_head_axis(const Shape& shape) { return shape.rank() - 3; }

/// The size of the largest of `gpu_count` nearly equal parts.
constexpr std::int64_t compute_local_size(std::int64_t size, std::int64_t gpu_count) {
    return (size + gpu_count - 1) / gpu_count;
}

/// `size * numerator / denominator`, where that is an integer.
std::optional<std::int64_t> scale_exactly(std::int64_t size, std::int64_t numerator, std::int64_t denominator);

}  // namespace layersim
