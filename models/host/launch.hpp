#pragma once

#include <cstdint>
#include <memory>

#include "models/plan.hpp"

namespace layersim {

/// Identifies a group of launches that repeats as a whole.
using RegionId = std::uint32_t;
constexpr RegionId kRootRegion = 0;

/// A vertex of a step's `DependencyGraph`. Vertices are numbered in launch order.
using VertexId = std::uint32_t;
struct DependencyGraph;

/// Launches on the communication stream overlap those on the compute streams.
enum class StreamKind : std::uint8_t { compute, communication };

/// An operator in a sequence that the host launches.
struct OpLaunch {
    Operator op;
    /// Executions: those of its region, or, in the root region, of this launch alone, back to back.
    double count = 1;
    /// Framework calls that lead to it: more than 1 after views, and 0 inside a larger call.
    double dispatches = 1;
    StreamKind stream = StreamKind::compute;
    RegionId region = kRootRegion;
    VertexId vertex = 0;  ///< Read only where the step has a dependency graph.
};

/// The properties of a whole sequence of launches, such as one forward pass or one generated token.
struct StepContext {
    bool cuda_graph = false;    ///< One launch replays the step.
    double sequences = 0;       ///< Requests that a serving engine schedules and samples in this step.
    double context_tokens = 0;  ///< In the KV caches of all those requests.
    double logits = 0;          ///< That the engine samples from, over all those requests.
    int compute_stream_count = 1;
    /// Null where all launches share one stream, whose order already satisfies every dependency.
    std::shared_ptr<const DependencyGraph> dependencies;
};

/// The part of a plan that the scheduler needs.
struct LaunchTime {
    double gpu_us = 0;
    double launches = 0;
    double library_host_us = 0;
    double leading_launches = 0;  ///< Kernels launched before the longest one.
    double leading_us = 0;        ///< Their time.
    /// The time for which its work would occupy the whole GPU. The rest of `gpu_us` can overlap other streams.
    double saturated_us = 0;
};

/// Leaves `saturated_us` at `gpu_us`, which rules out any overlap: `compute_saturated_us` refines it.
LaunchTime make_launch_time(const Plan& plan);
double compute_saturated_us(const Plan& plan, const Gpu& gpu);

/// Idle time on the GPU between two kernels that are already queued.
double get_kernel_gap_us(const Device& device);

}  // namespace layersim
