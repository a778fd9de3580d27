#pragma once

#include <vector>

#include "sim/walk/prediction.hpp"

namespace layersim {

/// One layer and pass in two predictions, which must outlive it.
struct LayerChange {
    const LayerPrediction* before = nullptr;  ///< Null where the change added the layer.
    const LayerPrediction* after = nullptr;   ///< Null where the change removed it.
    double before_us = 0;                     ///< Of all the layers that the row stands for.
    double after_us = 0;

    [[nodiscard]] const LayerPrediction& layer() const { return after != nullptr ? *after : *before; }
    [[nodiscard]] double change_us() const { return after_us - before_us; }
};

/// Where the batch sizes differ, times are compared per sample.
inline bool is_per_sample_comparison(const Prediction& before, const Prediction& after) {
    return before.setup.batch != after.setup.batch;
}

/// Pairs the rows by name and pass.
std::vector<LayerChange> pair_layers(const Prediction& before, const Prediction& after);

/// A layer that runs in both predictions, with a different value of one attribute.
struct LayerTransition {
    LayerChange layer;
    std::string_view attribute;  ///< algorithm, limiter or bound.
    std::string_view from;
    std::string_view to;
};

std::vector<LayerTransition> find_transitions(const std::vector<LayerChange>& changes);

}  // namespace layersim
