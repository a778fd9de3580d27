#pragma once

#include <memory>
#include <span>
#include <vector>

#include "models/host/host_model.hpp"

namespace layersim {

/// `consumer` starts after `producer` has ended.
struct Dependency {
    VertexId consumer = 0;
    VertexId producer = 0;
};

/// `dependencies` are sorted by consumer, and each producer precedes its consumer. The `barriers` wait for all earlier
/// work on the compute streams. A vertex that is never issued, such as a fused operator, forwards its dependencies.
std::shared_ptr<const DependencyGraph> make_dependency_graph(VertexId vertex_count,
                                                             std::span<const Dependency> dependencies,
                                                             std::span<const VertexId> barriers = {});

/// The first execution of a launch, in time since the start of the step.
struct ScheduledLaunch {
    double launch_us = 0;  ///< When the host begins to dispatch it.
    double host_us = 0;    ///< How long the host takes.
    double start_us = 0;   ///< When its first kernel starts.
    int stream = 0;        ///< The communication stream follows the last compute stream.
};

struct StepTime {
    double end_us = 0;
    double host_us = 0;  ///< All of the host's work.
};

/// List scheduling in launch order over three kinds of resource: the host, the compute streams and the communication
/// stream. An operator starts once the host has launched it, its dependencies have ended and its stream is free.
///
/// A repeat region is issued once, and its other iterations are added in closed form.
class Scheduler {
public:
    Scheduler(const Device& device, const StepContext& context);

    ScheduledLaunch issue(const OpLaunch& launch, const LaunchTime& time);
    /// Of all launches issued so far.
    [[nodiscard]] StepTime compute_step_time() const;

private:
    /// A time for each kind of resource.
    struct ResourceTimes {
        double host_us = 0;
        double compute_us = 0;
        double communication_us = 0;

        double& operator[](StreamKind stream) { return stream == StreamKind::compute ? compute_us : communication_us; }
    };
    /// The repeat region that is being issued.
    struct Loop {
        RegionId region = kRootRegion;
        double count = 1;
        std::size_t first_vertex = 0;
        ResourceTimes busy;            ///< In one iteration.
        double host_bound_end_us = 0;  ///< Of the first iteration, had the GPU been idle before it.
    };
    struct VertexTimes {
        double end_us = 0;
        double unstalled_end_us = 0;  ///< Were the host never late. Only where there are several compute streams.
        StreamKind stream = StreamKind::compute;
    };
    /// A launch's position relative to the earlier work on all compute streams.
    struct Placement {
        int stream = 0;
        double lead_us = 0;     ///< How long before the end of that work it starts.
        double overlap_us = 0;  ///< The part of its time that overlaps that work.
    };

    void begin_loop(const OpLaunch& launch);
    [[nodiscard]] ResourceTimes compute_loop_end() const;
    VertexTimes& visit_vertex(VertexId vertex);
    Placement place_on_compute_stream(VertexId vertex, const LaunchTime& time);
    [[nodiscard]] double get_join_us(VertexId vertex) const;

    HostModel host_;
    double kernel_gap_us_;
    int compute_stream_count_;
    std::shared_ptr<const DependencyGraph> graph_;

    ResourceTimes free_;  ///< When each resource finishes the first iteration of the open loop.
    Loop loop_;
    std::vector<VertexTimes> vertices_;  ///< Those visited so far.

    // The compute streams, in unstalled time.
    std::vector<double> stream_end_us_;
    double all_streams_end_us_ = 0;
    double saturated_end_us_ = 0;  ///< When the GPU would finish the work so far with every SM busy.
};

}  // namespace layersim
