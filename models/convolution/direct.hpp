#pragma once

#include "models/convolution/candidates.hpp"

// Direct kernels, for groups too narrow to fill a tile: one thread for each output, and one launch for all groups.

namespace layersim {

/// Whether cuDNN's `implicit_gemm` runs a direct kernel for this problem.
bool has_direct_kernel(const ConvProblem& problem);
void add_direct_candidates(const ConvProblem& problem, const Device& device, ConvCandidates& candidates);

/// Whether the framework runs its native depthwise kernel instead of cuDNN's.
bool uses_native_depthwise(const ConvProblem& problem, const Device& device);
void add_native_depthwise_candidates(const ConvProblem& problem, const Device& device, ConvCandidates& candidates);

}  // namespace layersim
