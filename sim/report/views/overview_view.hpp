#pragma once

#include <memory>

#include "sim/report/report.hpp"
#include "sim/walk/prediction.hpp"

namespace layersim {

/// The default view of `sim predict`: totals, charts, kernel time by limiter, type and pass, and the layers.
Report make_overview(const std::shared_ptr<const Prediction>& prediction);

}  // namespace layersim
