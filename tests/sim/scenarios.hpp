#pragma once

#include <algorithm>

#include "sim/graph/network.hpp"
#include "sim/scenario/settings.hpp"
#include "sim/support/text.hpp"
#include "sim/walk/predictor.hpp"

namespace layersim {

/// From settings as --change takes them: "net=resnet50,gpu=v100".
inline Scenario parse_scenario(std::string_view settings) { return apply_settings({}, parse_settings(settings)); }

inline Prediction predict_settings(std::string_view settings) { return predict(parse_scenario(settings)); }

inline Prediction predict_settings(Network network, std::string_view settings) {
    Scenario scenario = parse_scenario(settings);
    scenario.loaded_net = std::make_shared<const Network>(std::move(network));
    return predict(scenario);
}

/// Over the rows of one type, or over all.
inline double sum_rows(const Prediction& prediction, double LayerPrediction::* field, std::string_view type = {}) {
    double sum = 0;
    for (const LayerPrediction& row : prediction.layers) {
        if (type.empty() || row.type == type) sum += row.count * row.*field;
    }
    return sum;
}

inline bool has_note(const Prediction& prediction, std::string_view words) {
    return std::ranges::any_of(prediction.notes, [&](const std::string& note) { return note.contains(words); });
}

}  // namespace layersim
