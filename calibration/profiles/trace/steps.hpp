#pragma once

#include <string>
#include <vector>

#include "calibration/profiles/trace/trace_log.hpp"

namespace layersim {

/// A kernel or transfer of the typical step.
struct GpuActivity {
    const TraceLog::GpuEvent* event = nullptr;
    std::size_t launch = 0;  ///< Into the log's host events; past their end where the launch was not recorded.
    double time_us = 0;
};

/// The step that represents the whole trace.
struct TypicalStep {
    /// Its host events, as a range of the log's.
    std::size_t first_event = 0;
    std::size_t end_event = 0;
    std::vector<GpuActivity> activities;  ///< In launch order.
    std::size_t steps_averaged = 1;
    double wall_us = 0;
    double idle_us = 0;  ///< The part of the wall time in which the GPU runs nothing, from this step or any other.
    int device = 0;
    std::vector<std::string> notes;
};

/// Sorts the log by time, joins kernels to their launches, and picks the most common kind of step. Each kernel gets its
/// mean time over the steps of that kind, without warm-up and other outliers. A trace with no step markers is one step.
TypicalStep select_typical_step(TraceLog& log);

}  // namespace layersim
