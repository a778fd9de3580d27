#pragma once

#include <cstdint>

#include "sim/importers/onnx/imported_graph.hpp"

// Makes the explicit shapes of layers scale with the batch size. Both `generalize_` functions throw an InputError on
// failure.

namespace layersim::onnx {

/// A prime that divides no realistic dimension.
constexpr std::int64_t kSentinelBatch = 1'000'003;

/// For a symbolic batch size, imported at `kSentinelBatch`: multiples of it scale with the batch. The result has batch
/// size 1.
Network generalize_symbolic_batch(ImportedGraph graph);

/// For a batch size that is embedded in constants: propagates the inputs' batch axes through the layers.
Network generalize_static_batch(ImportedGraph graph, std::int64_t batch);

/// A network that is valid at `batch` only.
Network build_fixed_batch_network(ImportedGraph graph, std::int64_t batch);

}  // namespace layersim::onnx
