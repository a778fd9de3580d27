#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "calibration/profiles/trace_event.hpp"
#include "sim/graph/operation.hpp"
#include "sim/graph/shape.hpp"

// Collectives in a trace. One call appears as nested events, each of which records only some of its sizes:
// `_c10d_functional::all_gather_into_tensor` > `c10d::_allgather_base_` > `record_param_comms` >
// `nccl:_all_gather_base`.

namespace layersim {

/// Whether an event of this name communicates between GPUs.
bool is_collective_event(std::string_view name);

struct ProfiledCollective {
    CollectiveOp operation;
    Shape input_shape;  ///< [elements] for a bucket, and [elements, 1] for activations, like `output_shape`.
    Shape output_shape;
    std::optional<DataType> type;  ///< A trace does not record the type of a tensor list.

    /// A bucket is a flat buffer of parameters or gradients. Its size is independent of the batch.
    [[nodiscard]] bool is_bucket() const { return input_shape.rank() == 1; }
};

/// Reads the collective at `events[index]` from that event, its parent and the events inside it. `world_size` is the
/// default for its group's size, or 0. Nothing where the trace does not record its kind, its size or its group's size.
std::optional<ProfiledCollective> read_collective(std::span<const TraceEvent> events, std::size_t index,
                                                  std::int64_t world_size);

}  // namespace layersim
