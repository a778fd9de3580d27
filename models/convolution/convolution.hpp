#pragma once

#include "models/plan.hpp"

namespace layersim {

void add_candidates(const Convolution& conv, const Operator& op, const Device& device, PlanSelector& selector);

}  // namespace layersim
