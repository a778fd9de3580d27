#pragma once

#include "models/plan.hpp"

namespace layersim {

void add_candidates(const Elementwise& descriptor, const Operator& op, const Device& device, PlanSelector& selector);
void add_candidates(const Normalization& descriptor, const Operator& op, const Device& device, PlanSelector& selector);
void add_candidates(const Reduction& descriptor, const Operator& op, const Device& device, PlanSelector& selector);
void add_candidates(const Pooling& descriptor, const Operator& op, const Device& device, PlanSelector& selector);

/// Appends an elementwise kernel to the plan of another operator.
void plan_elementwise(const Elementwise& descriptor, const Operator& op, const Device& device, Plan& plan);

}  // namespace layersim
