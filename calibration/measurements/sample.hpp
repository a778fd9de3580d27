#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "models/host/launch.hpp"

namespace layersim {

/// How a time was measured.
enum class Timing : std::uint8_t {
    kernel,  ///< Kernel time alone.
    stream,  ///< The mean of calls issued back to back.
    call,    ///< Events around one call, so the launch is included.
    wall,    ///< A whole step, the host's work included.
    layer,   ///< Events between layers that are all queued, as TensorRT's profiler records them.
};

Names get_names(Timing timing);

/// The kinds of work that have separate intervals. Those from `cnn` on are whole networks.
enum class Workload : std::uint8_t { layer, conv, matmul, attention, collective, cnn, transformer, generation };

Names get_names(Workload workload);

struct SampleStep {
    std::vector<OpLaunch> calls;
    double repeats = 1;
    StepContext kind;
};

/// One measured time, and the operators that it covers: one row of a table, one layer of a profile or a whole network.
struct Sample {
    std::shared_ptr<const Gpu> gpu;
    const SoftwareStack* software = nullptr;
    double host_speed = 1;  ///< See `Host::speed`.
    Timing timing = Timing::kernel;
    std::vector<SampleStep> steps;
    Workload workload = Workload::layer;
    DataType type = DataType::fp32;  ///< Of most of the work.
    double measured_us = 0;
    /// The timer's resolution. Smaller errors have little weight, and a measured 0 means "less than this".
    double resolution_us = 0;
    double weight = 1;
    /// Samples of one group are held out together. See `compute_shape_group`.
    std::uint64_t group = 0;
    /// False for a row that may fit only a framework's overheads.
    bool fits_kernels = true;
};

/// A sample of one operator, grouped by its shape.
Sample make_operator_sample(const Operator& op, std::shared_ptr<const Gpu> gpu, const SoftwareStack& software,
                            Timing timing, double measured_us);

/// The same for operators of one shape, whatever their GPU, algorithm, type or pass.
std::uint64_t compute_shape_group(const Operator& op);

/// Throws an InputError for the plan of a forced algorithm that does not apply.
void require_supported(const Plan& plan);

/// The predicted reading of the sample's timer. Throws an InputError where a forced algorithm does not apply.
double predict_sample_us(const Sample& sample, const Device& device);

}  // namespace layersim
