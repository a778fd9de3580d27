#pragma once

#include <memory>
#include <vector>

#include "calibration/measurements/sample.hpp"
#include "sim/walk/prediction.hpp"

namespace layersim {

/// Answers scenarios. It keeps the networks, devices and operator times of earlier ones, so use one for many
/// questions, and one on each thread. Every method throws an InputError for a scenario that cannot run.
class Predictor {
public:
    Predictor();
    ~Predictor();
    Predictor(Predictor&& other) noexcept;
    Predictor& operator=(Predictor&& other) noexcept;

    Prediction predict(const Scenario& scenario);
    /// The same as `predict(scenario).total`, without the cost of the rows.
    Totals total(const Scenario& scenario);
    /// The whole scenario as a sample of wall time for the fit. The caller sets `measured_us` and `group`.
    Sample sample(const Scenario& scenario);

private:
    struct State;
    std::unique_ptr<State> state_;
};

inline Prediction predict(const Scenario& scenario) { return Predictor().predict(scenario); }

}  // namespace layersim
