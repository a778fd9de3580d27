#pragma once

#include <cstddef>

#include "sim/importers/onnx/proto.hpp"

// Recovers properties of the source model that its export dropped.

namespace layersim::onnx {

/// `export_params=False` turns each parameter into a graph input. In a graph without trainable initializers, this
/// declares an initializer for each input that is used or named as a parameter. Returns their number.
std::size_t restore_parameter_initializers(Graph& graph);

/// Sets `Node::has_folded_batch_norm` for the convolutions and GEMMs that absorbed the batch norm after them.
void mark_folded_batch_norms(Graph& graph);

}  // namespace layersim::onnx
