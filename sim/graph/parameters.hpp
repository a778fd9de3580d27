#pragma once

#include "sim/graph/network.hpp"

namespace layersim {

/// The parameters of one instance of the layer, whether or not it shares its weights.
ParameterCounts count_parameters(const Network& network, LayerId id);
/// The whole network's, with repeated layers multiplied and shared weights counted once.
ParameterCounts count_parameters(const Network& network);

}  // namespace layersim
