#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "sim/walk/prediction.hpp"

namespace layersim {

/// An optimization that keeps the network, the batch and the hardware.
struct Optimization {
    std::string_view change;  ///< As --change takes it.
    std::string_view description;
    /// A combination has at most one optimization of a group. One without a group is only tried alone.
    std::optional<std::string_view> group;
    bool changes_numerics = false;
};

/// The optimizations that apply to the scenario and that it does not use yet.
std::vector<Optimization> find_optimizations(const Scenario& scenario, const Prediction& prediction);

}  // namespace layersim
