#include "sim/commands/predict.hpp"

#include "sim/commands/output_paths.hpp"
#include "sim/importers/network_file.hpp"
#include "sim/report/views/explain_view.hpp"
#include "sim/report/views/overview_view.hpp"
#include "sim/report/views/prediction_view.hpp"
#include "sim/report/views/trace_view.hpp"
#include "sim/support/files.hpp"
#include "sim/walk/predictor.hpp"

namespace layersim {

Report run_predict_command(const Scenario& scenario, const PredictOptions& options) {
    check_output_paths({{"trace", options.trace_path}, {"save-net", options.save_net_path}}, get_settings(scenario));
    const auto prediction = std::make_shared<const Prediction>(predict(scenario));
    Report report = options.explain.empty() ? make_overview(prediction) : explain_layer(prediction, options.explain);
    report.subtitle = format_subtitle(*prediction, scenario);
    report.notes = prediction->notes;
    if (!options.trace_path.empty()) write_atomically(options.trace_path, render_trace(*prediction));
    if (!options.save_net_path.empty()) {
        write_atomically(options.save_net_path, serialize_network(*prediction->network));
    }
    return report;
}

}  // namespace layersim
