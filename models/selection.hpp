#pragma once

#include <vector>

#include "models/plan.hpp"

namespace layersim {

/// The plan that the device's libraries would run. It has an `unsupported_reason` and no kernels where a forced
/// algorithm does not apply. The GPU must have the operator's type: see `require_type`.
Plan select_plan(const Operator& op, const Device& device);

/// Adds the operator's candidates to a selector. This is `select_plan` without the copy of the result.
void enumerate_plans(const Operator& op, const Device& device, PlanSelector& selector);

/// Each algorithm's best plan, fastest first, and then those that do not apply, with their reasons.
std::vector<Plan> list_plans_by_algorithm(const Operator& op, const Device& device);

}  // namespace layersim
