#pragma once

#include "sim/importers/onnx/graph_rewriter.hpp"

namespace layersim::onnx {

/// Fuses the operators that an exporter decomposed: attention, norms, activations and biases.
void recognize_patterns(GraphRewriter& rewriter);

/// Replaces matmul `id` by attention if it matches matmul(softmax(matmul(queries, keys)), values).
bool recognize_attention(GraphRewriter& rewriter, LayerId id);

}  // namespace layersim::onnx
