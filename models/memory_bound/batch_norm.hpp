#pragma once

#include "models/plan.hpp"

namespace layersim {

/// Batch norm with running statistics or with the batch's own, forward or backward.
void plan_batch_norm(const Normalization& norm, const Operator& op, const Device& device, Plan& plan);

}  // namespace layersim
