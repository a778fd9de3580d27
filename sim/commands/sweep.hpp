#pragma once

#include <string>
#include <vector>

#include "sim/report/report.hpp"
#include "sim/scenario/settings.hpp"
#include "sim/support/parallel.hpp"

namespace layersim {

/// The values are text, as the flags of the same names take them. An empty one is a flag not given.
struct SweepOptions {
    std::vector<Setting> axes{};  ///< Such as {"batch", "1..256"} and {"gpu", "v100,t4"}.
    std::string max_latency{};    ///< Such as "10ms", for a step or a whole generation.
    std::string max_first_token{};
    std::string max_token_latency{};
    std::string best{};                 ///< One of `get_sweep_objective_names()`; by default, throughput.
    std::vector<std::string> prices{};  ///< Per GPU-hour: "v100=3.06,t4=0.53", or "3.06" for any.
    std::size_t threads = 0;            ///< 0 for all cores. The result does not depend on it.
    Progress progress{};
};

/// throughput, latency, cost, memory.
Names get_sweep_objective_names();

/// `sim sweep`: every combination of the axes' values, with the knees, the Pareto front and the best marked.
Report run_sweep_command(const Scenario& base, const SweepOptions& options);

}  // namespace layersim
