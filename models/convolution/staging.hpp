#pragma once

#include "models/convolution/problem.hpp"
#include "models/plan.hpp"

// The kernels that prepare a convolution's operands.

namespace layersim {

/// Computes the table of input offsets that the precomputed kernels read.
void add_offsets(Plan& plan, const ConvProblem& problem, const Device& device);

/// Zeroes a result that the next kernel accumulates with atomic adds.
void add_zero_fill(Plan& plan, double bytes, const Device& device);

/// Unfolds every window of the input into a matrix in the workspace.
void add_im2col(Plan& plan, const ConvProblem& problem, const Device& device);

}  // namespace layersim
