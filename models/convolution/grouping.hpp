#pragma once

#include "models/convolution/problem.hpp"

// How the tiled kernels cover the groups of a convolution.

namespace layersim {

inline double get_groups_per_launch(const ConvProblem& problem) {
    return problem.library.has_generated_kernels ? problem.groups : 1;
}

/// Narrow groups are packed into a block-diagonal tile of this many channels. Its off-diagonal FLOPs are wasted.
constexpr double kPackedChannels = 32;

/// Whether the generated kernels pack these groups into tiles, as they do for ResNeXt.
inline bool packs_groups(const ConvProblem& problem) {
    constexpr double kMinChannels = 4;
    return problem.groups > 1 && problem.channels == problem.filters && problem.channels >= kMinChannels &&
           round_up(kPackedChannels, problem.channels) == kPackedChannels && !problem.is_dilated();
}

/// Whether the library has no tiled kernel for the filter gradient of these NHWC groups.
inline bool lacks_grouped_tiles(const ConvProblem& problem) {
    constexpr double kTileChannels = 128;
    if (!problem.library.needs_packed_filter_gradient || problem.groups == 1) return false;
    if (problem.layout != Layout::nhwc || problem.pass != Pass::backward_filter) return false;
    const double channels = problem.channels * problem.groups;
    return !packs_groups(problem) || round_up(channels, kTileChannels) > channels;
}

}  // namespace layersim
