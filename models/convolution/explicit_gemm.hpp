#pragma once

#include "models/convolution/candidates.hpp"

// `gemm`: unfolds the input into a matrix (im2col), and multiplies that by the filters.

namespace layersim {

SupportResult check_explicit_gemm_support(const ConvProblem& problem);
void add_explicit_gemm_candidates(const ConvProblem& problem, const Device& device, ConvCandidates& candidates);

}  // namespace layersim
