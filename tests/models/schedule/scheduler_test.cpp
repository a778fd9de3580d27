#include "models/schedule/scheduler.hpp"

#include <doctest/doctest.h>

#include <random>

#include "hardware/gpu_file.hpp"

// With every coefficient at its prior, the host takes 4 us to launch a kernel, and 1 us separates queued kernels.

namespace layersim {
namespace {

using doctest::Approx;

Device make_device() { return make_unfitted_device(load_gpu("v100"), find_software_stack("pytorch")); }

OpLaunch make_launch(VertexId vertex = 0, StreamKind stream = StreamKind::compute) {
    return {.dispatches = 0, .stream = stream, .vertex = vertex};
}

LaunchTime make_time(double gpu_us, double saturated_us = 0) {
    return {.gpu_us = gpu_us, .launches = 1, .saturated_us = saturated_us};
}

StepContext make_context(int stream_count, VertexId vertex_count, const std::vector<Dependency>& dependencies,
                         const std::vector<VertexId>& barriers = {}) {
    return {.cuda_graph = true,
            .compute_stream_count = stream_count,
            .dependencies = make_dependency_graph(vertex_count, dependencies, barriers)};
}

TEST_CASE("a kernel starts once it is launched and its stream is free") {
    Scheduler scheduler(make_device(), {});
    CHECK(scheduler.issue(make_launch(), make_time(10)).start_us == 4);
    const ScheduledLaunch queued = scheduler.issue(make_launch(), make_time(1));
    CHECK(queued.launch_us == 4);
    CHECK(queued.host_us == 4);
    CHECK(queued.start_us == 4 + 10 + 1);
    // The GPU is free at 17 us, and waits for a launch that takes the host from 8 us to 32 us.
    CHECK(scheduler.issue(make_launch(), {.gpu_us = 2, .launches = 1, .library_host_us = 20}).start_us == 32);
    CHECK(scheduler.compute_step_time().end_us == 32 + 2 + 1);
    CHECK(scheduler.compute_step_time().host_us == 32);
}

TEST_CASE("an operator's first kernel starts before its last is launched") {
    Scheduler gpu_bound(make_device(), {});
    CHECK(gpu_bound.issue(make_launch(), {.gpu_us = 30, .launches = 3}).start_us == 4);
    CHECK(gpu_bound.compute_step_time().end_us == 4 + 30 + 3);

    Scheduler host_bound(make_device(), {});
    host_bound.issue(make_launch(), {.gpu_us = 3, .launches = 3});
    CHECK(host_bound.compute_step_time().end_us == 3 * 4 + 1 + 1);
}

TEST_CASE("a CUDA graph takes the host one launch") {
    Scheduler scheduler(make_device(), {.cuda_graph = true});
    for (int index = 0; index < 10; ++index) scheduler.issue({}, make_time(1));
    CHECK(scheduler.compute_step_time().end_us == 4 + 10 * 2);
    CHECK(scheduler.compute_step_time().host_us == 4);
}

TEST_CASE("a collective overlaps the compute stream until a kernel depends on it") {
    // 0 -> 1 (collective) -> 3, with 2 independent of the collective.
    const auto schedule = [](double collective_us) {
        Scheduler scheduler(make_device(), make_context(1, 4, {{1, 0}, {3, 1}}));
        scheduler.issue(make_launch(0), make_time(9));
        const ScheduledLaunch collective =
            scheduler.issue(make_launch(1, StreamKind::communication), make_time(collective_us));
        CHECK(collective.start_us == 14);
        CHECK(collective.stream == 1);
        CHECK(scheduler.issue(make_launch(2), make_time(19)).start_us == 14);
        return scheduler.issue(make_launch(3), make_time(9)).start_us;
    };
    CHECK(schedule(4) == 14 + 20);
    CHECK(schedule(49) == 14 + 50);
}

TEST_CASE("a kernel waits for the collective that it depends on, and not for a later one") {
    Scheduler scheduler(make_device(), make_context(1, 3, {{2, 0}}));
    scheduler.issue(make_launch(0, StreamKind::communication), make_time(9));
    scheduler.issue(make_launch(1, StreamKind::communication), make_time(99));
    CHECK(scheduler.issue(make_launch(2), make_time(9)).start_us == 4 + 10);
    CHECK(scheduler.compute_step_time().end_us == 4 + 10 + 100);
}

TEST_CASE("a dependency on a repeat region is on its last iteration") {
    Scheduler scheduler(make_device(), make_context(1, 3, {{1, 0}, {2, 1}}));
    scheduler.issue({.count = 5, .region = 1, .vertex = 0}, make_time(9));
    scheduler.issue({.count = 5, .stream = StreamKind::communication, .region = 1, .vertex = 1}, make_time(29));
    CHECK(scheduler.issue(make_launch(2), make_time(9)).start_us == 4 + 10 + 5 * 30);
}

TEST_CASE("branches take the longer of their critical path and their saturated time") {
    // A diamond of four 10 us operators: 0 -> {1, 2} -> 3.
    const auto schedule = [](int stream_count, double saturated_us, const std::vector<VertexId>& barriers = {}) {
        Scheduler scheduler(make_device(), make_context(stream_count, 4, {{1, 0}, {2, 0}, {3, 1}, {3, 2}}, barriers));
        for (VertexId vertex = 0; vertex < 4; ++vertex)
            scheduler.issue(make_launch(vertex), make_time(9, saturated_us));
        return scheduler.compute_step_time().end_us - 4;
    };
    CHECK(schedule(1, 1) == 40);
    CHECK(schedule(2, 1) == 30);
    CHECK(schedule(2, 8) == 10 + 2 * 8 + 10);
    CHECK(schedule(2, 1, {2}) == 40);
}

TEST_CASE("a vertex that is never issued forwards its dependencies") {
    Scheduler scheduler(make_device(), make_context(2, 3, {{1, 0}, {2, 1}}));
    scheduler.issue(make_launch(0), make_time(9));
    CHECK(scheduler.issue(make_launch(2), make_time(9)).start_us == 4 + 10);
}

TEST_CASE("repeat regions end when their unrolled launches do") {
    const Device device = make_device();
    std::mt19937 random(1);
    for (int trial = 0; trial < 200; ++trial) {
        Scheduler folded(device, {});
        Scheduler unrolled(device, {});
        for (RegionId region = 1; region <= 4; ++region) {
            const double count = 1 + random() % 3;  // Adjacent regions often have equal counts.
            std::vector<LaunchTime> times(1 + random() % 4);
            for (LaunchTime& time : times) time = {.gpu_us = 1.0 + random() % 80, .launches = 1.0 + random() % 3};
            for (const LaunchTime& time : times) folded.issue({.count = count, .region = region}, time);
            for (int iteration = 0; iteration < count; ++iteration) {
                for (const LaunchTime& time : times) unrolled.issue({}, time);
            }
        }
        CHECK(folded.compute_step_time().end_us == Approx(unrolled.compute_step_time().end_us));
        CHECK(folded.compute_step_time().host_us == Approx(unrolled.compute_step_time().host_us));
    }
}

TEST_CASE("a launch in the root region repeats back to back") {
    Scheduler scheduler(make_device(), {});
    scheduler.issue({.count = 3, .dispatches = 0}, make_time(9));
    CHECK(scheduler.issue({.count = 3, .dispatches = 0}, make_time(9)).start_us == 4 + 3 * 10);
}

}  // namespace
}  // namespace layersim
