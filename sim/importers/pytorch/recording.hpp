#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "sim/graph/network.hpp"
#include "sim/importers/pytorch/call.hpp"

namespace layersim {

struct ModuleCall : TorchCall {
    std::string module;                ///< The path of the innermost running module.
    std::int32_t checkpoint = 0;       ///< As in `Layer`.
    std::optional<DataType> autocast;  ///< As in `Layer`. The recording has none of autocast's casts.
    double flops = 0;                  ///< From the operator's registered FLOP formula, if it has no converter.
};

/// One forward pass of a module. The strides of a view are those it would have if its source were contiguous.
struct Recording {
    std::int64_t batch = 1;
    std::vector<TorchTensor> tensors;
    std::vector<ModuleCall> calls;  ///< They point into `collect_tensors`.
    TorchTensors outputs;
    TorchTensors cache_outputs;  ///< Returned inside an object, such as a KV cache. They get no loss.
    bool is_compiled = false;
    bool uses_cuda_graphs = false;
    std::vector<std::string> notes;

    Recording() = default;
    Recording(Recording&&) = default;
    Recording& operator=(Recording&&) = default;
    ~Recording() = default;
};

/// Whether two recordings have the same operators, on tensors whose shapes are linear in the batch size.
bool are_recordings_equivalent(const Recording& example, const Recording& probe);

/// The network at `batch`. `probe` is the pass of `example` at a larger batch size, possibly in another floating-point
/// type. Dimensions and types that differ between the two follow the scenario; the others are fixed. Pass one recording
/// twice for a fixed batch size. Checkpoints and notes come from `probe`.
Network build_network(const std::string& name, const Recording& example, const Recording& probe, std::int64_t batch);

}  // namespace layersim
