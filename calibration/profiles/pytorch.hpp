#pragma once

#include <string_view>

#include "calibration/profiles/profile.hpp"
#include "calibration/profiles/trace/trace_log.hpp"

namespace layersim {

/// True for the start of a Chrome trace's text.
bool is_chrome_trace(std::string_view head);

/// The typical step of a trace. Its rows are the outermost operators that launch kernels.
Profile make_pytorch_profile(TraceLog log);

}  // namespace layersim
