#pragma once

#include <string>

#include "sim/report/report.hpp"
#include "sim/scenario/scenario.hpp"

namespace layersim {

struct PredictOptions {
    std::string explain{};        ///< Report on the layer of this name alone, in depth.
    std::string trace_path{};     ///< Write the timeline here, for Perfetto.
    std::string save_net_path{};  ///< Write the network file here.
};

/// `sim predict`: the time, memory and bottleneck of every layer.
Report run_predict_command(const Scenario& scenario, const PredictOptions& options = {});

/// `sim predict --ops`: the table's rows with their predictions. The scenario fills in the columns that it lacks.
Report run_predict_operators_command(const std::string& path, const Scenario& scenario = {});

}  // namespace layersim
