#pragma once

#include <vector>

#include "sim/graph/network.hpp"

namespace layersim {

/// For each layer, the last layer during which eager PyTorch still references its output. A caller keeps a module's
/// argument until the module returns, and layers' names, such as "layer1.0.conv1", give the modules that they are in.
std::vector<LayerId> find_last_references(const Network& network);

}  // namespace layersim
