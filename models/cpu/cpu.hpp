#pragma once

#include "models/plan.hpp"

namespace layersim {

void add_cpu_candidates(const Operator& op, const Device& device, PlanSelector& selector);

}  // namespace layersim
