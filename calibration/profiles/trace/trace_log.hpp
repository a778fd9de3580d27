#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "calibration/profiles/busy_timeline.hpp"
#include "calibration/profiles/trace_event.hpp"

namespace layersim {

/// The relevant events of a PyTorch trace, in file order and in a tenth of their size.
struct TraceLog {
    /// An operator, or else a call into CUDA or HIP.
    struct HostEvent {
        TimeSpan span;
        std::int64_t correlation = -1;
        int call = -1;  ///< Into `calls`; -1 for a call into CUDA or HIP.
        std::uint32_t thread = 0;
    };
    struct GpuEvent {
        TimeSpan span;
        std::int64_t correlation = -1;
        int name = 0;  ///< Into `kernel_names`.
        std::uint32_t stream = 0;
        std::int16_t device = 0;
        bool is_transfer = false;
    };
    struct DeviceName {
        std::int64_t id = 0;
        std::string name;
    };

    std::deque<HostEvent> host;
    std::deque<GpuEvent> gpu;
    std::vector<TimeSpan> steps;
    std::vector<std::shared_ptr<const TraceCall>> calls;
    std::vector<std::string> kernel_names;
    std::vector<DeviceName> devices;
    std::int64_t world_size = 0;         ///< The ranks of the distributed job; 0 where the trace does not record them.
    bool has_untyped_tensors = false;    ///< The oldest traces give tensors no type; they are read as fp32.
    bool has_legacy_categories = false;  ///< Categories as PyTorch 1 wrote them.
    bool has_runtime_version = false;    ///< Written from PyTorch 2.4 or so.
    bool has_counter_ranges = false;     ///< CUPTI's range profiler ran, which turns kernel timing off.
};

/// Reads a trace's text, chunk by chunk. Its InputErrors do not name the file.
class TraceParser {
public:
    TraceParser();
    ~TraceParser();
    TraceParser(const TraceParser&) = delete;
    TraceParser& operator=(const TraceParser&) = delete;

    void feed(std::string_view chunk);
    TraceLog finish();

private:
    class State;
    std::unique_ptr<State> state_;
};

}  // namespace layersim
