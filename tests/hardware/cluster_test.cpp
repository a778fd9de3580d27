#include "hardware/cluster.hpp"

#include <doctest/doctest.h>

#include "hardware/gpu_file.hpp"
#include "hardware/host.hpp"
#include "sim/support/error.hpp"

namespace layersim {
namespace {

TEST_CASE("a group's stride decides how many of its ranks share a node") {
    const Cluster cluster{.gpus_per_node = 8, .link_gb_per_s = 300, .max_linked_gpus = 2};
    const auto check_group = [&](double gpu_count, double rank_stride, const GroupTopology& expected) {
        const GroupTopology group = place_group(cluster, gpu_count, rank_stride);
        CHECK(group.node_count == expected.node_count);
        CHECK(group.gpus_per_node == expected.gpus_per_node);
        CHECK(group.uses_link == expected.uses_link);
    };
    check_group(2, 1, {1, 2, true});
    check_group(8, 1, {1, 8, false});
    check_group(9, 1, {2, 8, false});
    check_group(8, 4, {4, 2, true});
    check_group(4, 16, {4, 1, true});
}

TEST_CASE("a GPU's topology comes from its keys and not from its id") {
    for (Gpu gpu : load_built_in_gpus()) {
        CAPTURE(gpu.id);
        const Cluster expected = make_default_cluster(gpu);
        for (const char* id : {"card", "card-pcie"}) {
            gpu.id = id;
            CHECK(make_default_cluster(parse_gpu(format_gpu_file(gpu), "card.toml")) == expected);
        }
        // The files of 0.1.0 have no max_linked_gpus.
        gpu.max_linked_gpus = 0;
        CHECK(make_default_cluster(parse_gpu(format_gpu_file(gpu), "card.toml")) == expected);
    }
}

TEST_CASE("a host is a built-in class, a speed factor or a file") {
    CHECK(load_host("reference") == Host{});
    CHECK(load_host("2.5x").speed == 2.5);
    CHECK(load_host("hardware/hosts/desktop.toml") == load_host("desktop"));
    for (const Host& host : load_built_in_hosts()) CHECK(load_host(host.id) == host);
    CHECK_THROWS_WITH_AS(load_host("0x"), "host is 0x, but must be from 0.01x to 1000x", InputError);
    CHECK_THROWS_WITH_AS(load_host("nanx"), doctest::Contains("must be from"), InputError);
    CHECK_THROWS_WITH_AS(load_host("desktp"), doctest::Contains("did you mean 'desktop'"), InputError);
    CHECK_THROWS_WITH_AS(load_host("hardware/gpus/t4.toml"), doctest::Contains("unknown key"), InputError);
}

TEST_CASE("an NVIDIA GPU has the features of the newest generation up to its compute capability") {
    CHECK(find_nvidia_architecture(2.0).name == "Kepler");
    CHECK(find_nvidia_architecture(7.2).name == "Volta");
    CHECK_FALSE(find_nvidia_architecture(8.0).is_fp32_issue_bound);
    CHECK(find_nvidia_architecture(8.7).is_fp32_issue_bound);
    CHECK(find_nvidia_architecture(10.3).matrix_instruction == MatrixInstruction::tcgen05);
    CHECK(find_nvidia_architecture(12.1).matrix_instruction == MatrixInstruction::mma);
    for (const Gpu& gpu : load_built_in_gpus()) {
        CHECK(gpu.features->name == gpu.architecture);
        CHECK(gpu.features->vendor == gpu.vendor);
    }

    Gpu gpu = load_gpu("a100");
    override_gpu_key(gpu, "compute_capability", 9, false);
    CHECK(gpu.features->has_async_tensor_cores());
}

}  // namespace
}  // namespace layersim
