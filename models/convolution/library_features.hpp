#pragma once

#include <cstdint>

#include "models/device.hpp"

namespace layersim {

/// The decision tree behind the library's choice of algorithm, named after the architecture that it was tuned for.
/// With `none`, the library's choice is close to the fastest algorithm.
enum class DecisionTree : std::uint8_t { none, kepler, maxwell, volta, turing };

/// The behaviour of one cuDNN release on one architecture, from models/catalog/convolution/library/.
struct LibraryFeatures {
    DecisionTree decision_tree = DecisionTree::none;
    /// Generated kernels cover all groups in one launch and pad channels themselves.
    bool has_generated_kernels = false;
    /// Groups of a few channels have a direct kernel.
    bool has_grouped_direct_kernel = false;
    /// The filter gradient of NHWC groups has a tiled kernel only where the groups pack into whole tiles.
    bool needs_packed_filter_gradient = false;
};

LibraryFeatures get_library_features(const Device& device);

}  // namespace layersim
