#include "sim/analysis/explore/sweep.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>

#include "sim/analysis/prediction_metrics.hpp"
#include "sim/support/error.hpp"
#include "sim/walk/predictor.hpp"

namespace layersim {
namespace {

constexpr double kUnlimited = std::numeric_limits<double>::infinity();

bool meets_limits(const Totals& total, const LatencyLimits& limits) {
    if (total.time_us > limits.total_us.value_or(kUnlimited)) return false;
    if (!limits.ttft_us && !limits.tpot_us) return true;
    if (!total.generation) {
        throw UsageError("--{} needs --generate", limits.ttft_us ? "max-first-token" : "max-token-latency");
    }
    return total.generation->first_token_us <= limits.ttft_us.value_or(kUnlimited) &&
           total.generation->token_us <= limits.tpot_us.value_or(kUnlimited);
}

std::optional<double> compute_cost_per_million(const Scenario& scenario, const Totals& total, PriceList& prices) {
    constexpr double kSecondsPerHour = 3600;
    const auto price = prices.find_price(scenario.gpu);
    if (!price) return std::nullopt;
    const auto gpu_count = static_cast<double>(scenario.data_parallel * scenario.tensor_parallel);
    return *price * gpu_count / kSecondsPerHour * 1e6 / compute_throughput(total);
}

/// The rows of `series` differ only in their batch size.
void mark_knee(std::span<SweepRow> series) {
    double peak = 0;
    for (const SweepRow& row : series) peak = std::max(peak, row.fits() ? compute_throughput(*row.total) : 0);
    SweepRow* knee = nullptr;
    for (SweepRow& row : series) {
        if (!row.fits() || compute_throughput(*row.total) < kKneeThroughputFraction * peak) continue;
        if (knee == nullptr || row.total->samples < knee->total->samples) knee = &row;
    }
    if (knee != nullptr) knee->is_knee = true;
}

void mark_pareto_front(std::vector<SweepRow*> rows) {
    std::erase_if(rows, [](const SweepRow* row) { return !row->fits(); });
    std::ranges::stable_sort(
        rows, {}, [](const SweepRow* row) { return std::pair(row->total->time_us, -compute_throughput(*row->total)); });
    double max_throughput = 0;
    for (SweepRow* row : rows) {
        row->on_pareto_front = compute_throughput(*row->total) > max_throughput;
        max_throughput = std::max(max_throughput, compute_throughput(*row->total));
    }
}

/// The value that the sweep minimizes.
double evaluate_objective(const SweepRow& row, SweepObjective objective) {
    if (!row.within_limits) return kUnlimited;
    switch (objective) {
        case SweepObjective::throughput: return -compute_throughput(*row.total);
        case SweepObjective::latency: return row.total->time_us;
        case SweepObjective::cost: return row.cost.value_or(kUnlimited);
        case SweepObjective::memory: return row.total->peak_memory_bytes;
    }
    return kUnlimited;
}

/// A network that runs in none of its scenarios is an input error. Predicting one again throws that error's own type.
void check_any_runs(const SweepGrid& grid, const std::vector<SweepRow*>& rows) {
    if (std::ranges::none_of(rows, [](const SweepRow* row) { return row->total.has_value(); })) {
        predict(grid.make_scenario(rows.front()->index));
    }
}

void mark_rows(SweepResult& result) {
    const SweepGrid& grid = result.grid;
    const auto net_axis =
        static_cast<std::size_t>(std::ranges::find(grid.axes(), "net", &SweepAxis::key) - grid.axes().begin());
    const bool sweeps_net = net_axis < grid.axes().size();
    std::map<std::string_view, std::vector<SweepRow*>> rows_by_net;
    for (SweepRow& row : result.rows) {
        rows_by_net[sweeps_net ? std::string_view(grid.get_value(row.index, net_axis)) : ""].push_back(&row);
    }
    for (const auto& [net, rows] : rows_by_net) {
        check_any_runs(grid, rows);
        mark_pareto_front(rows);
    }
    for (std::size_t first = 0; grid.sweeps_batch() && first < grid.size(); first += grid.series_size()) {
        mark_knee(std::span(result.rows).subspan(first, grid.series_size()));
    }
    const auto evaluate_row = [&](const SweepRow& row) { return evaluate_objective(row, result.criteria.objective); };
    SweepRow& best = *std::ranges::min_element(result.rows, {}, evaluate_row);
    best.is_best = std::isfinite(evaluate_row(best));
}

}  // namespace

Names get_names(SweepObjective /*objective*/) {
    static constexpr auto kNames = std::to_array<std::string_view>({"throughput", "latency", "cost", "memory"});
    return kNames;
}

SweepResult compute_sweep(SweepGrid grid, SweepCriteria criteria, std::size_t thread_count, const Progress& progress) {
    std::vector<ScenarioResult> totals = evaluate_scenarios(
        grid.size(), [&](std::size_t index) { return grid.make_scenario(index); }, thread_count, progress);
    std::vector<SweepRow> rows;
    rows.reserve(totals.size());
    for (ScenarioResult& total : totals) {
        SweepRow& row = rows.emplace_back(SweepRow{std::move(total), rows.size()});
        if (!row.total) continue;
        row.within_limits = row.fits() && meets_limits(*row.total, criteria.limits);
        if (criteria.prices.empty()) continue;
        row.cost = compute_cost_per_million(grid.make_scenario(row.index), *row.total, criteria.prices);
    }
    SweepResult result{std::move(grid), std::move(criteria), std::move(rows)};
    mark_rows(result);
    result.reference_index = std::ranges::max_element(result.rows, {}, [](const SweepRow& row) {
                                 return std::pair(row.is_best, row.total.has_value());
                             })->index;
    result.reference = predict(result.grid.make_scenario(result.reference_index));
    return result;
}

}  // namespace layersim
