#pragma once

#include <string>
#include <string_view>

#include "sim/graph/network.hpp"
#include "sim/graph/sizes.hpp"

// The network file: versioned JSON that can also be written by hand. See docs/networks.md.

namespace layersim {

std::string serialize_network(const Network& network);
/// `sizes` may replace the batch, the first input's shape and the length of a sequence.
Network parse_network(std::string_view text, const NetworkSizes& sizes = {});

}  // namespace layersim
