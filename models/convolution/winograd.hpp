#pragma once

#include "models/convolution/problem.hpp"
#include "models/plan.hpp"

// Winograd's minimal filtering algorithms.

namespace layersim {

/// F(2x2, 3x3), with the input and output transforms fused into the GEMM kernel.
SupportResult check_winograd_support(const ConvProblem& problem);
void plan_winograd(const ConvProblem& problem, const Device& device, Plan& plan);

/// F(4x4, 3x3) or F(9x9, 5x5), with one kernel for each transform and one for the GEMM.
SupportResult check_winograd_nonfused_support(const ConvProblem& problem);
void plan_winograd_nonfused(const ConvProblem& problem, const Device& device, Plan& plan);

}  // namespace layersim
