#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "sim/graph/network.hpp"

namespace layersim {

constexpr std::uint32_t kNoSegment = 0;

/// For each layer, the checkpointed segment that it is in, numbered from 1 in execution order. `setting` is the value
/// of
/// --activation-checkpointing; an empty one takes `Layer::checkpoint`. Throws an InputError if it selects no layer.
std::vector<std::uint32_t> select_checkpoint_segments(const Network& network, std::string_view setting);

}  // namespace layersim
