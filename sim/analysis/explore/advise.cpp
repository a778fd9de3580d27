#include "sim/analysis/explore/advise.hpp"

#include <algorithm>
#include <iterator>

#include "sim/analysis/explore/evaluate.hpp"
#include "sim/scenario/settings.hpp"
#include "sim/walk/predictor.hpp"

namespace layersim {
namespace {

/// A combination is preferred to one with fewer changes only if it is faster by this fraction.
constexpr double kMinGain = 0.005;

/// All of them, because optimizations that gain nothing alone may gain together: NHWC needs tensor cores.
std::vector<Combination> enumerate_combinations(const std::vector<Optimization>& optimizations) {
    std::vector<Combination> combinations(1);
    for (const Optimization& optimization : optimizations) {
        const auto conflicts = [&](const Optimization& other) {
            return !other.group || !optimization.group || other.group == optimization.group;
        };
        for (std::size_t index = 0, count = combinations.size(); index < count; ++index) {
            if (std::ranges::any_of(combinations[index].optimizations, conflicts)) continue;
            Combination extended = combinations[index];
            extended.optimizations.push_back(optimization);
            combinations.push_back(std::move(extended));
        }
    }
    return combinations;
}

/// `combinations` is sorted by time. One that fits in memory is preferred to any that does not.
Combination select_best(std::vector<Combination> combinations) {
    const auto exceeds_memory = [](const Combination& each) { return !each.total.fits(); };
    if (!std::ranges::all_of(combinations, exceeds_memory)) std::erase_if(combinations, exceeds_memory);
    const double max_time_us = combinations.front().total.time_us * (1 + kMinGain);
    std::erase_if(combinations, [&](const Combination& each) { return each.total.time_us > max_time_us; });
    return *std::ranges::min_element(combinations, {}, [](const Combination& each) {
        return std::pair(each.changes_numerics(), each.optimizations.size());
    });
}

}  // namespace

std::string Combination::format_change() const {
    return join_strings(make_name_views(optimizations, &Optimization::change), ",");
}

bool Combination::changes_numerics() const {
    return std::ranges::any_of(optimizations, &Optimization::changes_numerics);
}

Scenario Combination::apply_to(const Scenario& base) const {
    return optimizations.empty() ? base : apply_settings(base, parse_settings(format_change()));
}

Advice compute_advice(const Scenario& base, const Progress& progress) {
    Advice advice{base, predict(base)};
    const std::vector<Combination> candidates = enumerate_combinations(find_optimizations(base, advice.base));
    const std::vector<ScenarioResult> results = evaluate_scenarios(
        candidates.size(), [&](std::size_t index) { return candidates[index].apply_to(base); }, 0, progress);

    std::vector<Combination> feasible;
    for (std::size_t index = 0; index < candidates.size(); ++index) {
        if (results[index]) {
            feasible.push_back({candidates[index].optimizations, *results[index]});
        } else if (candidates[index].optimizations.size() == 1) {
            advice.failures.push_back({candidates[index].format_change(), results[index].error()});
        }
    }
    std::ranges::stable_sort(feasible, {}, [](const Combination& each) { return each.total.time_us; });
    std::ranges::copy_if(feasible, std::back_inserter(advice.single_changes),
                         [](const Combination& each) { return each.optimizations.size() == 1; });
    advice.best = select_best(feasible);
    std::erase_if(feasible, [](const Combination& each) { return each.changes_numerics(); });
    advice.best_same_numerics = select_best(feasible);
    return advice;
}

}  // namespace layersim
