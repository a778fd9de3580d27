#pragma once

#include "calibration/profiles/trtexec.hpp"
#include "sim/analysis/profiles/measurement.hpp"

namespace layersim {

/// True for a table of single operators or of whole networks.
bool is_benchmark_table(std::string_view text);

/// The scenario fills in the cells that a row leaves empty.
Measurement measure_benchmarks(const TextFile& table, const Scenario& scenario);

/// The distinct values in the column of a scenario key, as the file spells them.
std::vector<std::string> list_column_values(const TextFile& table, std::string_view key);

/// The table with `replacement` in every cell that holds `value`.
TextFile replace_cells(const TextFile& table, std::string_view value, std::string_view replacement);

}  // namespace layersim
