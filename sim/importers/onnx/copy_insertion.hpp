#pragma once

#include <cstdint>

#include "sim/importers/onnx/imported_graph.hpp"

namespace layersim::onnx {

/// Builds the network at `batch`, with a copy layer wherever PyTorch would make a strided view contiguous.
Network build_network_with_copies(ImportedGraph graph, std::int64_t batch);

}  // namespace layersim::onnx
