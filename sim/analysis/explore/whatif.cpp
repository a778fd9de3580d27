#include "sim/analysis/explore/whatif.hpp"

#include "sim/analysis/prediction_metrics.hpp"
#include "sim/scenario/settings.hpp"
#include "sim/support/error.hpp"
#include "sim/walk/predictor.hpp"

namespace layersim {
namespace {

/// A calibration selects its framework only on the GPU that it measured, but a change of GPU is not one of framework.
Prediction predict_variant(Scenario scenario, const Setup& base, Predictor& predictor) {
    Prediction prediction = predictor.predict(scenario);
    const Setup& setup = prediction.setup;
    const SoftwareStack& base_software = *base.device->software;
    const bool is_same_work = setup.mode == base.mode && setup.generate.has_value() == base.generate.has_value();
    const bool loses_framework = scenario.framework.empty() && !scenario.calibration.empty() && is_same_work &&
                                 setup.device->gpu.id != base.device->gpu.id &&
                                 setup.device->software->name != base_software.name;
    if (!loses_framework || !check_gpu_support(base_software, setup.device->gpu)) return prediction;
    scenario.framework = base_software.release();
    return predictor.predict(scenario);
}

}  // namespace

double Variant::compute_speedup() const {
    if (total().generation && base->total.generation) {
        return compute_throughput(total()) / compute_throughput(base->total);
    }
    return total().samples_per_s() / base->total.samples_per_s();
}

std::vector<Variant> predict_variants(const Scenario& base, const std::vector<std::string>& changes) {
    std::vector<Scenario> scenarios;
    scenarios.reserve(changes.size());
    for (const std::string& change : changes) scenarios.push_back(apply_settings(base, parse_settings(change)));

    Predictor predictor;
    const auto base_prediction = std::make_shared<const Prediction>(predictor.predict(base));
    std::vector<Variant> variants{{"base", base_prediction, base_prediction}};
    for (std::size_t index = 0; index < changes.size(); ++index) {
        try {
            const auto prediction = std::make_shared<const Prediction>(
                predict_variant(scenarios[index], base_prediction->setup, predictor));
            variants.push_back({changes[index], prediction, base_prediction});
        } catch (const UsageError&) {
            throw;
        } catch (const InputError& error) {
            throw InputError("change {}: {}", make_excerpt(changes[index]), error.what());
        }
    }
    return variants;
}

}  // namespace layersim
