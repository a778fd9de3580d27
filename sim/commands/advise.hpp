#pragma once

#include "sim/report/report.hpp"
#include "sim/scenario/scenario.hpp"
#include "sim/support/parallel.hpp"

namespace layersim {

/// `sim advise`: each optimization alone, ranked by its speedup, and the best combinations of them.
Report run_advise_command(const Scenario& base, const Progress& progress = {});

}  // namespace layersim
