#pragma once

#include <string>
#include <vector>

#include "sim/analysis/explore/optimizations.hpp"
#include "sim/support/parallel.hpp"

namespace layersim {

/// Optimizations that are applied together.
struct Combination {
    std::vector<Optimization> optimizations;
    Totals total{};

    /// As --change takes it.
    [[nodiscard]] std::string format_change() const;
    [[nodiscard]] bool changes_numerics() const;
    [[nodiscard]] Scenario apply_to(const Scenario& base) const;
};

struct Advice {
    /// An optimization that the scenario cannot run.
    struct Failure {
        std::string change;
        std::string error;
    };

    Scenario scenario;
    Prediction base;
    std::vector<Combination> single_changes{};  ///< Sorted by time.
    std::vector<Failure> failures{};
    Combination best{};
    Combination best_same_numerics{};
};

/// Predicts every combination of the optimizations that apply to the scenario.
Advice compute_advice(const Scenario& base, const Progress& progress = {});

}  // namespace layersim
