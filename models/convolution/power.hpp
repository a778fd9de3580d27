#pragma once

#include "models/device.hpp"

namespace layersim {

/// `compute_power_headroom` for a convolution's kernels, which draw less power than a matmul's.
double compute_convolution_headroom(const Device& device, DataType type);

/// The FLOP rate that the board's power limit sustains in a convolution.
double compute_convolution_flops_per_us(const Device& device, DataType type);

}  // namespace layersim
