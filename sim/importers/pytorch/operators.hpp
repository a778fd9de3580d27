#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "sim/graph/layer.hpp"
#include "sim/importers/pytorch/call.hpp"

// The table of PyTorch operators, shared by the Python tracer and the profile replay.

namespace layersim {

/// One of the layers that a call converts to.
struct TorchLayer {
    Operation operation;
    TorchTensors inputs;
    TorchTensors weights;        ///< The parameters that the layer owns: filter, bias, scale.
    std::optional<Shape> shape;  ///< The output shape, if it cannot be inferred from the inputs.
    LayerPass pass = LayerPass::forward;
    MemoryFormat format = MemoryFormat::preserve;  ///< The memory format that the call requests.
    bool reads_previous_output = false;            ///< The input is the output of the preceding TorchLayer.
};
using TorchLayers = std::vector<TorchLayer>;

bool has_torch_converter(std::string_view name);

/// Whether a replay should use the nested operators instead: the copy in a `reshape`, the `mm` in a `matmul`.
bool is_torch_wrapper(std::string_view name);

/// An operator without a converter gives one `UnknownOp`. Throws an InputError for invalid arguments.
TorchLayers convert_torch_call(const TorchCall& call);

}  // namespace layersim
