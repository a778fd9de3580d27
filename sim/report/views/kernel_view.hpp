#pragma once

#include <string>
#include <vector>

#include "models/plan.hpp"
#include "sim/report/report.hpp"

namespace layersim {

/// How each kernel is launched: its grid, tile, waves and occupancy.
Table make_launch_table(std::vector<TimedKernel> kernels, std::string heading = "");

/// Each kernel's time, and the bounds that it comes from.
Table make_bounds_table(std::vector<TimedKernel> kernels, std::string heading = "");

/// The columns of both, as `layers[].kernels`.
Table make_kernel_table(const std::vector<TimedKernel>& kernels);

}  // namespace layersim
