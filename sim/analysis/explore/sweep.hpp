#pragma once

#include "sim/analysis/explore/evaluate.hpp"
#include "sim/analysis/explore/grid.hpp"
#include "sim/analysis/explore/price_list.hpp"
#include "sim/walk/prediction.hpp"

namespace layersim {

constexpr double kKneeThroughputFraction = 0.9;

enum class SweepObjective : std::uint8_t { throughput, latency, cost, memory };
Names get_names(SweepObjective objective);

struct LatencyLimits {
    std::optional<double> total_us{};  ///< Of a step, or of a whole generation.
    std::optional<double> ttft_us{};
    std::optional<double> tpot_us{};
};

/// What selects the best scenario of a sweep.
struct SweepCriteria {
    SweepObjective objective = SweepObjective::throughput;
    LatencyLimits limits{};
    PriceList prices{};
};

struct SweepRow {
    ScenarioResult total;
    std::size_t index = 0;         ///< In the grid.
    std::optional<double> cost{};  ///< Of a million samples, or of a million generated tokens.
    bool within_limits = false;    ///< Fits in memory and meets the latency limits.
    bool is_knee = false;  ///< The smallest batch size with `kKneeThroughputFraction` of its series' peak throughput.
    bool on_pareto_front = false;  ///< No other scenario of its network has both lower latency and higher throughput.
    bool is_best = false;

    [[nodiscard]] bool fits() const { return total && total->fits(); }
};

struct SweepResult {
    SweepGrid grid;
    SweepCriteria criteria;
    std::vector<SweepRow> rows{};
    std::size_t reference_index = 0;  ///< The best scenario or, where none qualifies, the first that runs.
    Prediction reference{};           ///< Of that scenario.
};

/// Predicts every scenario of the grid, on `thread_count` threads or on all cores for 0.
/// Throws the InputError of a network that runs in none of its scenarios.
SweepResult compute_sweep(SweepGrid grid, SweepCriteria criteria, std::size_t thread_count = 0,
                          const Progress& progress = {});

}  // namespace layersim
