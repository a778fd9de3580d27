#pragma once

#include "models/plan.hpp"

namespace layersim {

void lower(const Matmul& work, const Operator& op, const Device& device, Chooser& chooser);

}  // namespace layersim
