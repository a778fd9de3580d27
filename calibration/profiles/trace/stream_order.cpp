#include "calibration/profiles/trace/stream_order.hpp"

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

namespace layersim {
namespace {

/// The branches of one CUDA graph launch can run concurrently, although a trace lists them on one stream.
bool has_corrupt_end(const TraceLog::GpuEvent& kernel, const TraceLog::GpuEvent& next,
                     const TraceLog::GpuEvent& second_next) {
    return kernel.correlation != next.correlation && next.span.end_us() <= kernel.span.end_us() &&
           second_next.span.end_us() < kernel.span.end_us();
}

}  // namespace

std::size_t remove_stream_overlaps(TraceLog& log) {
    std::map<std::pair<int, std::uint32_t>, std::vector<TraceLog::GpuEvent*>> streams;
    for (TraceLog::GpuEvent& event : log.gpu) {
        if (!event.is_transfer) streams[{event.device, event.stream}].push_back(&event);
    }
    std::size_t corrupt_count = 0;
    for (const auto& [id, kernels] : streams) {
        for (std::size_t index = 0; index + 1 < kernels.size(); ++index) {
            TimeSpan& span = kernels[index]->span;
            TimeSpan& next = kernels[index + 1]->span;
            if (span.end_us() <= next.start_us) continue;
            if (next.end_us() > span.end_us()) {
                next = {span.end_us(), next.end_us() - span.end_us()};
            } else if (index + 2 < kernels.size() &&
                       has_corrupt_end(*kernels[index], *kernels[index + 1], *kernels[index + 2])) {
                span.duration_us = std::max(0.0, next.start_us - span.start_us);
                ++corrupt_count;
            }
        }
    }
    return corrupt_count;
}

}  // namespace layersim
