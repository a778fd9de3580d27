#pragma once

#include <memory>

#include "sim/analysis/explore/sweep.hpp"
#include "sim/report/report.hpp"

namespace layersim {

/// The report's tables compute their cells from `result`, and keep it alive.
Report make_sweep_report(const std::shared_ptr<const SweepResult>& result);

}  // namespace layersim
