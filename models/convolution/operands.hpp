#pragma once

#include "models/convolution/problem.hpp"
#include "models/gemm/tiled.hpp"
#include "models/op_cost.hpp"

namespace layersim {

/// The FLOPs and the compulsory bytes of the pass, for `groups` groups.
OpCost compute_operand_cost(const ConvProblem& problem, double groups);

/// The pass as one GEMM for each of `groups` groups, with m along the operand that is gathered from an image.
Gemm make_implicit_gemm(const ConvProblem& problem, double groups, const Device& device);

}  // namespace layersim
