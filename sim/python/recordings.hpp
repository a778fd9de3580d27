#pragma once

#include <pybind11/pybind11.h>

#include "sim/importers/pytorch/recording.hpp"

namespace layersim {

/// Converts a `layersim._tracing.recording.Recording`.
Recording convert_recording(const pybind11::handle& recorded);

}  // namespace layersim
