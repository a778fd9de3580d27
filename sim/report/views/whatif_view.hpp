#pragma once

#include <vector>

#include "sim/analysis/explore/whatif.hpp"
#include "sim/report/report.hpp"

namespace layersim {

/// `variants` begins with the base.
Report make_whatif_report(const Scenario& base, const std::vector<Variant>& variants);

}  // namespace layersim
