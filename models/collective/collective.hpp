#pragma once

#include "models/plan.hpp"

namespace layersim {

void lower(const Collective& work, const Operator& op, const Device& device, Chooser& chooser);

}  // namespace layersim
