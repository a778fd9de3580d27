#pragma once

#include "models/convolution/candidates.hpp"

// `implicit_gemm`: cuDNN's general kernels, which compute each input address in the main loop.

namespace layersim {

SupportResult check_implicit_gemm_support(const ConvProblem& problem);
void add_implicit_gemm_candidates(const ConvProblem& problem, const Device& device, ConvCandidates& candidates);

/// Only the tiled kernels, without the direct kernels that `implicit_gemm` has for narrow groups.
void add_general_tile_candidates(const ConvProblem& problem, const Device& device, ConvCandidates& candidates);

}  // namespace layersim
