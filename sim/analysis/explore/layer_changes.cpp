#include "sim/analysis/explore/layer_changes.hpp"

#include <map>

#include "sim/analysis/prediction_metrics.hpp"

namespace layersim {

std::vector<LayerChange> pair_layers(const Prediction& before, const Prediction& after) {
    const bool per_sample = is_per_sample_comparison(before, after);
    const auto time_us = [per_sample](const Prediction& prediction, const LayerPrediction& row) {
        return compute_row_time_us(row) / (per_sample ? static_cast<double>(prediction.setup.batch) : 1);
    };
    std::vector<LayerChange> changes;
    // Rows of equal name and pass keep their order in a multimap, and so pair up in order.
    std::multimap<std::pair<std::string_view, std::string_view>, std::size_t> unpaired;
    for (const LayerPrediction& row : before.layers) {
        unpaired.emplace(std::pair<std::string_view, std::string_view>(row.name, row.pass_name()), changes.size());
        changes.push_back({.before = &row, .before_us = time_us(before, row)});
    }
    for (const LayerPrediction& row : after.layers) {
        const std::pair<std::string_view, std::string_view> key(row.name, row.pass_name());
        const auto match = unpaired.lower_bound(key);
        const bool is_paired = match != unpaired.end() && match->first == key;
        LayerChange& change = is_paired ? changes[match->second] : changes.emplace_back();
        if (is_paired) unpaired.erase(match);
        change.after = &row;
        change.after_us = time_us(after, row);
    }
    return changes;
}

std::vector<LayerTransition> find_transitions(const std::vector<LayerChange>& changes) {
    std::vector<LayerTransition> transitions;
    for (const LayerChange& change : changes) {
        if (change.before_us == 0 || change.after_us == 0) continue;
        const auto compare = [&](std::string_view attribute, std::string_view from, std::string_view to) {
            if (from != to) transitions.push_back({change, attribute, from, to});
        };
        compare("algorithm", change.before->algorithm, change.after->algorithm);
        compare("limiter", get_name(change.before->limiter), get_name(change.after->limiter));
        compare("bound", get_bound_name(*change.before), get_bound_name(*change.after));
    }
    return transitions;
}

}  // namespace layersim
