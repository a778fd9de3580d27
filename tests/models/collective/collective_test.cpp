#include <doctest/doctest.h>

#include <random>

#include "tests/models/devices.hpp"

namespace layersim {
namespace {

using doctest::Approx;
using enum DataType;

using enum Collective::Kind;

constexpr double kBytes = 1e9;

double predict_collective_us(const Collective& collective, const Device& device) {
    return predict_us({.descriptor = collective, .type = fp16}, device);
}

TEST_CASE("a collective is bound by its link") {
    const Device a100 = make_device("a100", "nccl");
    const double ring_us = 2 * kBytes * 7 / 8 / 300e3;
    CHECK(predict_collective_us({all_reduce, 8, kBytes}, a100) > ring_us);
    CHECK(predict_collective_us({all_reduce, 8, kBytes}, a100) < 1.6 * ring_us);
    CHECK(predict_collective_us({all_reduce, 8, kBytes}, a100) / predict_collective_us({all_gather, 8, kBytes}, a100) ==
          Approx(2).epsilon(0.05));
    CHECK(predict_collective_us({all_reduce, 1, kBytes}, a100) == 0);

    // A bridge joins a pair of PCIe cards, and no more.
    const Device bridged = make_device("a100-80gb-pcie", "nccl");
    CHECK(predict_collective_us({all_reduce, 2, kBytes}, bridged) < kBytes / 31.5e3);
    CHECK(predict_collective_us({all_reduce, 8, kBytes}, bridged) > 2 * kBytes * 7 / 8 / 31.5e3);
    CHECK(select_plan({.descriptor = Collective{all_reduce, 8, kBytes}}, make_device("h100", "nccl"))
              .selection.algorithm == "in_switch");
}

TEST_CASE("between nodes, a slow network bounds a collective") {
    Device device = make_device("h100", "nccl");
    device.cluster.gpus_per_node = 8;
    device.cluster.network_gbit_per_s = 8;
    constexpr double kNetworkBytesPerUs = 1e3;
    const auto check_bound = [&](const Collective& collective, double network_bytes) {
        CAPTURE(get_name(collective.kind));
        CHECK(predict_collective_us(collective, device) > network_bytes / kNetworkBytesPerUs);
        CHECK(predict_collective_us(collective, device) < 1.6 * network_bytes / kNetworkBytesPerUs);
    };
    // Two nodes exchange the message once, over eight interfaces each.
    check_bound({all_reduce, 16, kBytes}, kBytes / 8);
    // With a stride of 8, each node has one rank of the group, and so one interface.
    check_bound({.kind = all_reduce, .gpus = 2, .bytes = kBytes, .rank_stride = 8}, kBytes);
    // Half of each GPU's peers are in the other node.
    check_bound({all_to_all, 16, kBytes}, kBytes / 2);

    CHECK(predict_collective_us({all_reduce, 8, kBytes}, device) ==
          predict_collective_us({all_reduce, 8, kBytes}, make_device("h100", "nccl")));
}

TEST_CASE("a short all-reduce over many nodes takes the tree") {
    Device device = make_device("a100", "nccl");
    device.cluster.gpus_per_node = 8;
    CHECK(select_plan({.descriptor = Collective{all_reduce, 1024, 4096}}, device).selection.algorithm == "tree");
}

TEST_CASE("a faster network never slows a collective") {
    std::mt19937 random(11);
    Device slow = make_device("a100", "nccl");
    for (int trial_index = 0; trial_index < 200; ++trial_index) {
        const auto draw = [&](unsigned max) { return static_cast<double>(1 + random() % max); };
        const Collective collective{static_cast<Collective::Kind>(random() % 4), 1 + draw(200), draw(1U << 30U),
                                    draw(9)};
        slow.cluster.gpus_per_node = draw(16);
        slow.cluster.network_gbit_per_s = draw(400);
        Device fast = slow;
        fast.cluster.network_gbit_per_s *= 2;
        CAPTURE(trial_index);
        REQUIRE(predict_collective_us(collective, fast) > 0);
        REQUIRE(predict_collective_us(collective, fast) <= predict_collective_us(collective, slow));
    }
}

}  // namespace
}  // namespace layersim
