#pragma once

#include <memory>
#include <string>
#include <vector>

#include "sim/analysis/prediction_metrics.hpp"
#include "sim/report/report.hpp"

// The parts of a report that describe one prediction.

namespace layersim {

/// "resnet50 on Tesla T4"
std::string format_title(const Setup& setup);
/// "inference · batch 1 · fp32 · ..."
std::string format_subtitle(const Prediction& prediction, const Scenario& scenario);

/// The host's launch work, and not the GPU, sets the time.
bool is_host_bound(const Totals& total);

/// The unit of `compute_throughput`.
std::string_view get_throughput_unit(const Totals& total);

/// `scenario`, `total` and `layers`.
FieldGroup make_setup_fields(const Setup& setup);
FieldGroup make_total_fields(const Prediction& prediction);
Table make_layer_table(const std::shared_ptr<const Prediction>& prediction);

/// Those three, for nesting in another report.
Report make_prediction_data(const std::shared_ptr<const Prediction>& prediction);

/// The prediction's rows, which keep it alive.
std::shared_ptr<const std::vector<LayerPrediction>> share_layers(const std::shared_ptr<const Prediction>& prediction);

}  // namespace layersim
