#pragma once

#include <string>

#include "sim/walk/prediction.hpp"

namespace layersim {

/// The predicted timeline in the Trace Event format, which Perfetto opens: a track for the host, and one for each
/// stream with its layers and their kernels. A generation shows its prompt and first decoded token in detail.
std::string render_trace(const Prediction& prediction);

}  // namespace layersim
