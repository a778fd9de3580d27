#pragma once

#include <optional>
#include <string_view>

#include "sim/graph/network.hpp"
#include "sim/support/names.hpp"

namespace layersim {

/// The built-in image classifiers.
Names get_built_in_network_names();
/// The network of that name at batch 1, for images of 3x224x224 unless told otherwise.
std::optional<Network> make_built_in_network(std::string_view name, const std::optional<Shape>& image = std::nullopt);

}  // namespace layersim
