#pragma once

#include "models/convolution/problem.hpp"
#include "models/plan.hpp"

// Convolution as an elementwise multiplication of spectra.

namespace layersim {

/// One transform of each whole plane, padded to a power of two.
SupportResult check_fft_support(const ConvProblem& problem);
void plan_fft(const ConvProblem& problem, const Device& device, Plan& plan);

/// Overlapping tiles of 32 x 32 pixels, or of 32 along the rows where the filter has one row.
SupportResult check_fft_tiling_support(const ConvProblem& problem);
void plan_fft_tiling(const ConvProblem& problem, const Device& device, Plan& plan);

}  // namespace layersim
