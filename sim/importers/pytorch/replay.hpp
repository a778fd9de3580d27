#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "calibration/profiles/trace_event.hpp"
#include "sim/graph/network.hpp"
#include "sim/graph/sizes.hpp"

namespace layersim {

struct Replay {
    Network network;
    /// For each layer, the index of the outermost event that it replays. Several layers can have the same event.
    std::vector<std::size_t> layer_event_indices;
    /// The name of a collective that the network omits, because the trace does not record its size or its group.
    std::optional<std::string> unsized_collective;
};

/// One profiled step as a network, with its backward pass and optimizer as they ran.
/// Throws an InputError where the events hold no operator with shapes.
/// `world_size` is the default size of a collective's group, or 0.
Replay replay_trace(std::span<const TraceEvent> events, const std::string& name = "trace", std::int64_t world_size = 0);

/// The typical step of a profiler trace. Of the sizes, only the batch can change.
Network read_pytorch_trace(const std::string& path, const NetworkSizes& sizes);

}  // namespace layersim
