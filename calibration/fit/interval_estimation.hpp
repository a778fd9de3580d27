#pragma once

#include <span>
#include <string>

#include "calibration/measurements/sample.hpp"

namespace layersim {

/// A sample, as predicted by a fit without its shape and by a fit without its GPU.
struct HeldOutPrediction {
    const Sample* sample = nullptr;
    double held_out_shape_us = 0;
    double held_out_gpu_us = 0;
};

/// The text of `calibration/fitted/intervals.toml`: 90% intervals for each workload, timer and framework.
std::string format_intervals(std::span<const HeldOutPrediction> predictions);

}  // namespace layersim
