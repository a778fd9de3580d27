#pragma once

#include <iosfwd>
#include <string>
#include <string_view>

#include "sim/graph/network.hpp"
#include "sim/graph/sizes.hpp"

// The ONNX importer. Its stages, by file: strip_weights removes the weight data and proto decodes the rest;
// dimension_bindings binds the symbolic dimensions; interpreter runs each node's converter, which adds layers to
// graph_builder; recognize and imported_graph fuse decomposed operators; batch makes the shapes scale with the batch
// size; copy_insertion adds the copies that strided views require.

namespace layersim {

/// Whether a file's first bytes are those of an ONNX model.
bool is_onnx(std::string_view header);
Network read_onnx(const std::string& path, const NetworkSizes& sizes = {});
Network read_onnx(std::streambuf& file, const NetworkSizes& sizes = {});

}  // namespace layersim
