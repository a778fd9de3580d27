#pragma once

#include <optional>

#include "sim/graph/network.hpp"
#include "sim/passes/options.hpp"

namespace layersim {

/// The layout in which the framework runs a network's convolutions, given the requested one.
Layout select_layout(const Network& network, const PassOptions& options, std::optional<Layout> requested);

}  // namespace layersim
