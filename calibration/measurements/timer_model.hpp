#pragma once

#include "calibration/measurements/sample.hpp"

namespace layersim {

/// What a timer of this kind reads for one step, whose calls take `times` in order.
double compute_timer_reading_us(Timing timing, const SampleStep& step, std::span<const LaunchTime> times,
                                const Device& device);

}  // namespace layersim
