#pragma once

#include <memory>
#include <string>
#include <vector>

#include "sim/walk/prediction.hpp"

namespace layersim {

/// The base scenario with one change.
struct Variant {
    std::string change;
    std::shared_ptr<const Prediction> prediction;
    std::shared_ptr<const Prediction> base;

    [[nodiscard]] const Totals& total() const { return prediction->total; }
    /// The wall time over the base's, minus 1.
    [[nodiscard]] double compute_time_change() const { return total().time_us / base->total.time_us - 1; }
    /// The throughput over the base's.
    [[nodiscard]] double compute_speedup() const;
};

/// The base itself, then a variant for each change, such as "batch=32" or "gpu=a100,dtype=fp16".
std::vector<Variant> predict_variants(const Scenario& base, const std::vector<std::string>& changes);

}  // namespace layersim
