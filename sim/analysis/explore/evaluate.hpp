#pragma once

#include <expected>
#include <functional>
#include <string>
#include <vector>

#include "sim/scenario/scenario.hpp"
#include "sim/support/parallel.hpp"
#include "sim/walk/totals.hpp"

namespace layersim {

/// A scenario's totals, or the message of the InputError that says why it cannot run.
using ScenarioResult = std::expected<Totals, std::string>;

/// Predicts `make_scenario(0)` to `make_scenario(count - 1)` on `thread_count` threads, or on all cores for 0.
/// Adjacent indices share a thread and its caches, so an order in which only the batch size changes is the fastest.
std::vector<ScenarioResult> evaluate_scenarios(std::size_t count,
                                               const std::function<Scenario(std::size_t)>& make_scenario,
                                               std::size_t thread_count = 0, const Progress& progress = {});

}  // namespace layersim
