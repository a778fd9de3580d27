#pragma once

#include "models/plan.hpp"

namespace layersim {

void lower(const Attention& work, const Operator& op, const Device& device, Chooser& chooser);

}  // namespace layersim
