#pragma once

#include "sim/walk/job.hpp"

namespace layersim {

/// Fills the prediction's `estimated` and `notes` with what its figures do not say.
void add_notes(const Scenario& scenario, const Job& job, Prediction& prediction);

}  // namespace layersim
