#pragma once

#include "sim/graph/network.hpp"
#include "sim/graph/sizes.hpp"

namespace layersim {

/// The network at another batch size or input shape. Throws an InputError for a size that the network does not have,
/// or that an explicit shape fixes.
Network resize_network(Network network, const NetworkSizes& sizes);

}  // namespace layersim
