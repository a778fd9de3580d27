#pragma once

#include <cstddef>
#include <deque>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "calibration/profiles/trace_event.hpp"
#include "sim/graph/layer.hpp"
#include "sim/importers/pytorch/call.hpp"
#include "sim/importers/pytorch/profiled_collectives.hpp"

namespace layersim {

struct ProfiledCall : TorchCall {
    std::size_t event = 0;
    LayerPass pass = LayerPass::forward;
    std::vector<std::size_t> tensor_lists;         ///< The positions of the arguments that are lists of tensors.
    std::optional<ProfiledCollective> collective;  ///< Where set, its flat input is the only argument.
};

/// The operators of a profiled step that launched GPU work, each at the nesting level that the operator table knows.
struct ProfiledCalls {
    std::deque<TorchTensor> tensors;
    std::vector<ProfiledCall> calls;  ///< They point into `tensors`.
    /// The gradients that autograd accumulated, one for each parameter. Each is its call's only argument.
    std::vector<ProfiledCall> gradients;
    /// The name of a collective whose size or group the trace does not record.
    std::optional<std::string> unsized_collective;
};

ProfiledCalls extract_profiled_calls(std::span<const TraceEvent> events, std::int64_t world_size);

}  // namespace layersim
