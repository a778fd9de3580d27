#pragma once

#include "sim/analysis/profiles/validation.hpp"
#include "sim/report/report.hpp"

namespace layersim {

Report make_validate_report(Validation validation, std::span<const Measurement> measurements);

}  // namespace layersim
