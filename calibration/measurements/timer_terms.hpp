#pragma once

#include "models/device.hpp"

namespace layersim {

/// How benchmarks and profilers under `software` change the kernels that they time.
TimerTerms select_timer_terms(const SoftwareStack& software);

}  // namespace layersim
