#pragma once

#include "sim/analysis/explore/advise.hpp"
#include "sim/report/report.hpp"

namespace layersim {

Report make_advice_report(const Advice& advice);

}  // namespace layersim
