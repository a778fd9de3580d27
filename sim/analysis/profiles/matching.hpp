#pragma once

#include <span>
#include <string>
#include <vector>

#include "calibration/profiles/profile.hpp"
#include "sim/graph/network.hpp"

namespace layersim {

struct RowMatch {
    std::vector<LayerId> layers;         ///< Several for a fused row, and none for one that does no work.
    std::optional<std::string> failure;  ///< Why the row has no match.
};

struct Matching {
    std::vector<RowMatch> rows;
    /// The unmatched rows of a known kind, which the right network would have.
    std::vector<std::size_t> unexpected_rows;
    bool by_name = false;  ///< Otherwise by kind, shape and order along the network's edges.
};

/// Finds the layers that each row stands for. Most names must agree for names to count at all, since two networks
/// can share a "conv1" by chance.
Matching match_rows(std::span<const ProfileRow> rows, const Network& network);

}  // namespace layersim
