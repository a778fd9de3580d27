#pragma once

#include "models/convolution/candidates.hpp"

// `implicit_precomp_gemm`: tuned kernels that read their input addresses from a table.

namespace layersim {

SupportResult check_precomputed_support(const ConvProblem& problem);
void add_precomputed_candidates(const ConvProblem& problem, const Device& device, ConvCandidates& candidates);

}  // namespace layersim
