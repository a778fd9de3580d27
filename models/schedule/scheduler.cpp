#include "models/schedule/scheduler.hpp"

#include <boost/graph/compressed_sparse_row_graph.hpp>
#include <boost/range/iterator_range_core.hpp>

#include <algorithm>
#include <limits>

namespace layersim {
namespace {

constexpr VertexId kNoVertex = std::numeric_limits<VertexId>::max();

struct VertexProperties {
    bool is_barrier = false;
    /// Where the open branches joined: every dependent vertex from this one on has a producer at or after it.
    VertexId join = kNoVertex;
};

}  // namespace

/// Edges lead from a consumer to its producers.
struct DependencyGraph : boost::compressed_sparse_row_graph<boost::directedS, VertexProperties, boost::no_property,
                                                            boost::no_property, VertexId, std::uint32_t> {
    using compressed_sparse_row_graph::compressed_sparse_row_graph;

    [[nodiscard]] auto get_producers(VertexId vertex) const {
        return boost::make_iterator_range(boost::adjacent_vertices(vertex, *this));
    }
};

std::shared_ptr<const DependencyGraph> make_dependency_graph(VertexId vertex_count,
                                                             std::span<const Dependency> dependencies,
                                                             std::span<const VertexId> barriers) {
    std::vector<std::pair<VertexId, VertexId>> edges;
    edges.reserve(dependencies.size());
    for (const auto& [consumer, producer] : dependencies) edges.emplace_back(consumer, producer);
    const auto graph =
        std::make_shared<DependencyGraph>(boost::edges_are_sorted, edges.begin(), edges.end(), vertex_count);
    for (const VertexId vertex : barriers) (*graph)[vertex].is_barrier = true;

    VertexId join = kNoVertex;
    for (VertexId vertex = vertex_count; vertex-- > 0;) {
        const auto producers = graph->get_producers(vertex);
        if (!producers.empty()) join = std::min(join, *std::max_element(producers.begin(), producers.end()));
        (*graph)[vertex].join = join;
    }
    return graph;
}

Scheduler::Scheduler(const Device& device, const StepContext& context)
    : host_(device, context),
      kernel_gap_us_(device.gpu.vendor == Vendor::cpu ? 0 : get_kernel_gap_us(device)),
      compute_stream_count_(context.compute_stream_count),
      graph_(context.dependencies),
      free_{.host_us = host_.step_overhead_us()} {
    if (!graph_) return;
    vertices_.reserve(boost::num_vertices(*graph_));
    stream_end_us_.resize(static_cast<std::size_t>(compute_stream_count_));
}

ScheduledLaunch Scheduler::issue(const OpLaunch& launch, const LaunchTime& time) {
    const bool repeats_alone = launch.region == kRootRegion && (launch.count != 1 || loop_.count != 1);
    if (launch.region != loop_.region || repeats_alone) begin_loop(launch);

    const double launch_us = free_.host_us;
    const double host_us = host_.compute_launch_us(launch, time);
    free_.host_us += host_us;
    loop_.busy.host_us += host_us;
    // The first kernel can start while the host is still launching the operator's others.
    const double first_launched_us = free_.host_us - std::max(0.0, time.launches - 1) * host_.kernel_launch_us();

    const bool computes = launch.stream == StreamKind::compute;
    double start_us = std::max(free_[launch.stream], first_launched_us);
    Placement placement{.stream = computes ? 0 : compute_stream_count_};
    if (graph_) {
        start_us = std::max(start_us, visit_vertex(launch.vertex).end_us);
        if (computes && compute_stream_count_ > 1) placement = place_on_compute_stream(launch.vertex, time);
    }

    // The compute streams advance as one resource, by the time that the launch adds to their earlier work.
    const double busy_us = time.gpu_us - placement.overlap_us + time.launches * kernel_gap_us_;
    double end_us = start_us + busy_us;
    if (computes) {
        const double last_kernel_end_us = free_.host_us + (time.launches > 1 ? busy_us / time.launches : busy_us);
        end_us = std::max(end_us, last_kernel_end_us);
        loop_.host_bound_end_us =
            std::max(std::max(loop_.host_bound_end_us, first_launched_us) + busy_us, last_kernel_end_us);
    }
    free_[launch.stream] = end_us;
    loop_.busy[launch.stream] += busy_us;
    if (graph_) {
        vertices_[launch.vertex].end_us = end_us;
        vertices_[launch.vertex].stream = launch.stream;
    }
    return {.launch_us = launch_us,
            .host_us = host_us,
            .start_us = std::max(start_us - placement.lead_us, std::min(start_us, free_.host_us)),
            .stream = placement.stream};
}

StepTime Scheduler::compute_step_time() const {
    const ResourceTimes end = compute_loop_end();
    return {.end_us = std::max({end.host_us, end.compute_us, end.communication_us}), .host_us = end.host_us};
}

/// Closes the open loop. Later launches depend on its last iteration.
void Scheduler::begin_loop(const OpLaunch& launch) {
    ResourceTimes end = compute_loop_end();
    for (VertexTimes& vertex : std::span(vertices_).subspan(loop_.first_vertex)) {
        vertex.end_us += end[vertex.stream] - free_[vertex.stream];
    }
    free_ = end;
    loop_ = {.region = launch.region, .count = launch.count, .first_vertex = vertices_.size()};
}

/// The later iterations are bound by the GPU, or by the host once the GPU has drained its queue.
Scheduler::ResourceTimes Scheduler::compute_loop_end() const {
    const double later_count = loop_.count - 1;
    const ResourceTimes& busy = loop_.busy;
    ResourceTimes end = free_;
    end.host_us += later_count * busy.host_us;
    end.compute_us = std::max(free_.compute_us + later_count * busy.compute_us,
                              loop_.host_bound_end_us + later_count * busy.host_us);
    if (busy.communication_us > 0) {
        end.communication_us += std::max(later_count * busy.communication_us, end.compute_us - free_.compute_us);
    }
    return end;
}

/// Visits each vertex up to this one. Until it is issued, a vertex ends when its dependencies have.
Scheduler::VertexTimes& Scheduler::visit_vertex(VertexId vertex) {
    for (auto next = static_cast<VertexId>(vertices_.size()); next <= vertex; ++next) {
        VertexTimes ready{.unstalled_end_us = (*graph_)[next].is_barrier ? all_streams_end_us_ : get_join_us(next)};
        for (const VertexId producer : graph_->get_producers(next)) {
            ready.end_us = std::max(ready.end_us, vertices_[producer].end_us);
            ready.unstalled_end_us = std::max(ready.unstalled_end_us, vertices_[producer].unstalled_end_us);
        }
        vertices_.push_back(ready);
    }
    return vertices_[vertex];
}

double Scheduler::get_join_us(VertexId vertex) const {
    const VertexId join = (*graph_)[vertex].join;
    return join < vertex ? vertices_[join].unstalled_end_us : 0;
}

/// Takes the first stream that is free when the dependencies end, which gives the critical path. The launch cannot end
/// before the GPU has had the time to do all the work issued since the last join.
Scheduler::Placement Scheduler::place_on_compute_stream(VertexId vertex, const LaunchTime& time) {
    double& end_us = vertices_[vertex].unstalled_end_us;
    const double ready_us = end_us;
    auto stream = std::ranges::find_if(stream_end_us_, [&](double free_us) { return free_us <= ready_us; });
    if (stream == stream_end_us_.end()) stream = std::ranges::min_element(stream_end_us_);

    const double start_us = std::max(ready_us, *stream);
    const double duration_us = time.gpu_us + time.launches * kernel_gap_us_;
    saturated_end_us_ = std::max(saturated_end_us_, get_join_us(vertex)) + time.saturated_us;
    end_us = *stream = std::max(start_us + duration_us, saturated_end_us_);

    const Placement placement{.stream = static_cast<int>(stream - stream_end_us_.begin()),
                              .lead_us = std::max(0.0, all_streams_end_us_ - start_us),
                              .overlap_us = duration_us - std::clamp(end_us - all_streams_end_us_, 0.0, duration_us)};
    all_streams_end_us_ = std::max(all_streams_end_us_, end_us);
    return placement;
}

}  // namespace layersim
