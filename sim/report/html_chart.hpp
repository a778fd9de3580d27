#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include "sim/report/report.hpp"

namespace layersim {

/// A browser stays quick with this many rows in a table or a chart.
constexpr std::size_t kMaxPageRows = 10'000;

/// The JSON from which page.js draws a chart, or nothing where it has no point to draw.
std::optional<std::string> render_chart_json(const Chart& chart);

}  // namespace layersim
