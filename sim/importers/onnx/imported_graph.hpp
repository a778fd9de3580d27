#pragma once

#include <vector>

#include "sim/importers/onnx/graph_builder.hpp"

namespace layersim::onnx {

/// Layers in topological order, and their shapes at one batch size.
struct ImportedGraph {
    std::vector<Layer> layers;
    std::vector<Shape> shapes;
    NetworkInfo info;
};

/// Recognizes composite operators among the builder's layers and removes the dead layers.
ImportedGraph finalize_graph(GraphBuilder builder);

}  // namespace layersim::onnx
