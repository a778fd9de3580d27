#pragma once

#include "models/convolution/problem.hpp"
#include "models/device.hpp"
#include "sim/support/static_vector.hpp"

namespace layersim {

/// The algorithms that a policy selects. The fastest supported one runs.
using AlgorithmList = StaticVector<ConvAlgorithm, 7>;

/// Imitates cuDNN's heuristic, which often does not return the fastest algorithm.
AlgorithmList select_heuristic_algorithms(const ConvProblem& problem, const Gpu& gpu);

/// The heuristic's result, but with non-fused Winograd where that is `fft` for a 3x3 filter, as in MXNet.
AlgorithmList select_algorithms_without_small_fft(const ConvProblem& problem, const Gpu& gpu);

}  // namespace layersim
