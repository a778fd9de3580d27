#pragma once

#include <string>

#include "sim/graph/network.hpp"
#include "sim/graph/sizes.hpp"

namespace layersim {

/// Anything that `--net` takes, at the given sizes: a built-in name, or a file whose format is detected from its
/// content.
Network load_network(const std::string& net, const NetworkSizes& sizes = {});

}  // namespace layersim
