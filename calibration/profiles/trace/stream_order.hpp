#pragma once

#include <cstddef>

#include "calibration/profiles/trace/trace_log.hpp"

namespace layersim {

/// Removes the overlaps between the kernels of each stream, in a log whose GPU events are sorted by start time.
/// A kernel that starts early (programmatic dependent launch) is timed from the end of its predecessor. A kernel that
/// outlasts its two successors has a corrupt end time, and ends where its successor starts.
/// Returns the number of corrupt end times.
std::size_t remove_stream_overlaps(TraceLog& log);

}  // namespace layersim
