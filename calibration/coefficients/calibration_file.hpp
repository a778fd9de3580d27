#pragma once

#include <string>
#include <string_view>

#include "calibration/coefficients/calibration.hpp"

namespace layersim {

Calibration load_calibration(const std::string& path);
Calibration parse_calibration(std::string_view toml, const std::string& path);
std::string format_calibration(const Calibration& calibration);

}  // namespace layersim
