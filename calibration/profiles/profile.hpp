#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "calibration/profiles/trace_event.hpp"
#include "models/operator.hpp"

// One measured step, from any profiler. Values that the file does not record are absent.

namespace layersim {

enum class ProfileFormat : std::uint8_t {
    mlmodelscope,
    caffe,
    pytorch,
    trtexec,
    nsight_systems,
    nsight_compute,
    layer_times,
};

Names get_names(ProfileFormat format);

/// The sum is absent only where every addend is.
inline void accumulate_optional(std::optional<double>& sum, std::optional<double> value) {
    if (value) sum = sum.value_or(0) + *value;
}

/// Hardware counters.
struct Counters {
    std::optional<double> flops;       ///< Executed.
    std::optional<double> dram_bytes;  ///< Read and written.
    std::optional<double> dram_read_bytes;
    std::optional<double> dram_write_bytes;
    std::optional<double> occupancy;  ///< Achieved, 0 to 1.

    /// FLOP/byte of DRAM traffic, where both are positive.
    [[nodiscard]] std::optional<double> arithmetic_intensity() const;
};

/// Sums the counters of kernels or layers. Occupancy is weighted by time.
class CounterSum {
public:
    void add(const Counters& counters, double time_us);
    [[nodiscard]] Counters total() const;

private:
    Counters sum_;
    double occupancy_weight_ = 0;
};

/// A layer, a fused group of layers, or a framework's operator.
struct ProfileRow {
    std::string name;
    std::string type;  ///< As the profiler names it.
    bool backward = false;
    AxisSizes input_shape;  ///< Of the first input.
    std::optional<double> gpu_us;
    std::optional<double> host_us;  ///< Host time, which does not measure the GPU.
    Counters counters;
    /// The operators, where the profile gives every size. Empty for a layer that launches no kernel.
    std::optional<std::vector<Operator>> operators;
};

/// The launches of one kernel, or a copy or fill.
struct MeasuredKernel {
    std::string name;
    std::optional<double> time_us;  ///< Of all the launches.
    double launches = 1;
    Counters counters;
    bool is_transfer = false;  ///< A memcpy or memset, which does not count as kernel time.
    int row = -1;              ///< The row that it belongs to.
    int event = -1;            ///< The innermost event that encloses its launch.
};

struct Profile {
    std::string path;
    ProfileFormat format = ProfileFormat::layer_times;
    std::string gpu;        ///< As the driver names it.
    std::string framework;  ///< NAME or NAME@VERSION.
    /// Scenario keys and their values, from columns such as `batch_size`.
    std::vector<std::pair<std::string, std::string>> settings;

    std::vector<ProfileRow> rows;  ///< In execution order; backward rows in the order of their forward ones.
    std::vector<MeasuredKernel> kernels;
    std::vector<TraceEvent> events;
    std::int64_t world_size = 0;  ///< The ranks of the distributed job; 0 where the file does not record them.

    std::size_t steps = 1;          ///< How many recorded steps the times are averaged over.
    std::optional<double> wall_us;  ///< Of one step.
    std::optional<double> idle_us;  ///< The part of `wall_us` in which the GPU runs nothing.
    double resolution_us = 0;       ///< The timer's resolution. A time of 0 means less than this.
    bool is_partial = false;        ///< The file states that it holds only some of the rows.

    /// Why the profile cannot calibrate, and how to record one that can.
    std::optional<std::string> uncalibratable_reason;
    std::vector<std::string> notes;

    [[nodiscard]] bool has_gpu_times() const;
    [[nodiscard]] bool has_host_times() const;
};

}  // namespace layersim
