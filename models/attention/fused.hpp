#pragma once

#include "models/attention/schedule.hpp"

namespace layersim {

/// The kernel that scores the keys, applies the softmax and sums the values.
TimedKernel time_fused_kernel(const Attention& attention, const AttentionSchedule& schedule, const Operator& op,
                              const Device& device);

}  // namespace layersim
