#pragma once

#include <string>

#include "sim/report/report.hpp"
#include "sim/walk/prediction.hpp"

namespace layersim {

/// Why a layer takes its time, in each pass: its kernels, their bounds, and the algorithms that lost.
/// `name` is the layer's name, or a part of it that no other layer has.
Report explain_layer(const std::shared_ptr<const Prediction>& prediction, const std::string& name);

}  // namespace layersim
