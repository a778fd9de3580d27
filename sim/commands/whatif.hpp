#pragma once

#include <string>
#include <vector>

#include "sim/report/report.hpp"
#include "sim/scenario/scenario.hpp"

namespace layersim {

/// `sim whatif`: the base beside one variant for each change, such as "batch=32" or "gpu=a100,dtype=fp16".
Report run_whatif_command(const Scenario& base, const std::vector<std::string>& changes);

}  // namespace layersim
