#pragma once

#include "models/convolution/candidates.hpp"

// The tensor-core kernels of `implicit_precomp_gemm`. They need NHWC with aligned channels, so the library converts any
// other input and output.

namespace layersim {

bool runs_on_tensor_cores(const ConvProblem& problem, const Device& device);
void add_tensor_core_candidates(const ConvProblem& problem, const Device& device, ConvCandidates& candidates);

}  // namespace layersim
