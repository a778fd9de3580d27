#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "calibration/measurements/benchmark_table.hpp"
#include "calibration/measurements/sample.hpp"
#include "sim/scenario/scenario.hpp"

namespace layersim {

/// One row of a table of whole networks, whose columns are scenario keys and a time.
struct NetworkRow {
    Scenario scenario;
    double measured_us = 0;
    std::string location;  ///< "FILE:LINE".
};

bool is_network_table(std::string_view text);

/// Throws an InputError for text that is no table of networks. The text must outlive the table.
BenchmarkTable open_network_table(std::string_view text, const std::string& path);

/// Empty cells take their values from `base`.
std::vector<NetworkRow> read_network_rows(BenchmarkTable& table, const Scenario& base);
std::vector<NetworkRow> read_network_table(std::string_view text, const std::string& path, const Scenario& base);

/// The rows as samples of wall time, grouped by network family. An error names the row.
std::vector<Sample> make_network_samples(const std::vector<NetworkRow>& rows);

}  // namespace layersim
