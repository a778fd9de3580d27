#include "models/collective/collective.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <span>

#include "models/op_cost.hpp"

namespace layersim {
namespace {

constexpr PriorStdDev kByMachine{.architecture = 0.15, .gpu = 0.02, .library = 0};

/// One of NCCL's protocols. The faster it starts, the more of the link it spends on flags.
struct Protocol {
    Protocol(const char* protocol_name, double prior_start_us, double prior_hop_us, double prior_efficiency)
        : name(protocol_name),
          start_us("collective." + std::string(name) + "_start_us", "us", prior_start_us, 0.5, 200,
                   "Time of a collective apart from its hops and bytes", kByMachine),
          hop_us("collective." + std::string(name) + "_hop_us", "us", prior_hop_us, 0.02, 30,
                 "Latency of one step from a GPU to the next", kByMachine),
          link_efficiency("collective." + std::string(name) + "_link_efficiency", "fraction", prior_efficiency, 0.02, 1,
                          "Fraction of the link's bandwidth that carries data", kByMachine) {}

    std::string_view name;
    Coefficient start_us, hop_us, link_efficiency;
};

const std::array<Protocol, 3> kRingProtocols{
    {{"low_latency", 5, 0.9, 0.25}, {"low_latency_128", 10, 1.2, 0.6}, {"simple", 25, 3, 0.8}}};
const Protocol kDirect("direct", 8, 0.3, 0.72);
const Protocol kInSwitch("in_switch", 50, 1, 0.62);

const Coefficient kPairEfficiency("collective.pair_efficiency", "fraction", 0.75, 0.2, 1,
                                  "Fraction of its bandwidth that two GPUs reach, with the few channels that they open",
                                  kByMachine);
const Coefficient kFirstChunkUs("collective.first_chunk_us", "us", 2, 0.05, 30,
                                "Time that a message loses until it is long enough for every channel", kByMachine);
const Coefficient kChunkBytes("collective.chunk_bytes", "bytes", 2e4, 1e3, 1e6,
                              "Bytes of a message at which half of that time is lost", kSameEverywhere);
const Coefficient kPcieEfficiency("collective.pcie_efficiency", "fraction", 0.8, 0.1, 1,
                                  "Throughput of PCIe through the host, relative to a link of the same rate",
                                  kSameEverywhere);
const Coefficient kPcieHopFactor("collective.pcie_hop_factor", "factor", 2, 1, 10,
                                 "Latency of a hop over PCIe, relative to one over a link", kSameEverywhere);
const Coefficient kNetworkHopUs("collective.network_hop_us", "us", 15, 1, 100, "Latency of a hop between two nodes",
                                kSameEverywhere);

constexpr double kMinGpusForSwitchReduction = 5;
constexpr double kChannelCount = 24;
constexpr Block kCollectiveBlock{.threads = 512};

/// The serial hops of an algorithm, and the bytes that each GPU sends, over one kind of interconnect.
struct Transfer {
    double hops = 0;
    double sent_bytes = 0;
};

/// The two are pipelined, so their latencies add and their bandwidth terms overlap.
struct Route {
    Transfer intra_node;
    Transfer inter_node;
};

/// One pass of `bytes` around a ring of `rank_count` ranks.
Transfer make_ring_pass(double rank_count, double bytes) {
    return {.hops = rank_count - 1, .sent_bytes = bytes * (rank_count - 1) / rank_count};
}

/// `pass_count` passes around a ring of all GPUs. NCCL runs one ring through each network interface of a node.
Route make_ring_route(const Collective& collective, const GroupTopology& group, double pass_count) {
    const Transfer pass = make_ring_pass(collective.gpus, collective.bytes);
    const double network_hops = group.node_count - 1;
    const double sent_bytes = pass_count * pass.sent_bytes;
    return {.intra_node = {pass_count * (pass.hops - network_hops), group.gpus_per_node > 1 ? sent_bytes : 0},
            .inter_node = {pass_count * network_hops, network_hops > 0 ? sent_bytes / group.gpus_per_node : 0}};
}

/// An all-reduce inside each node, and up and down a binary tree of the nodes.
Route make_tree_route(const Collective& collective, const GroupTopology& group) {
    const Transfer local = make_ring_pass(group.gpus_per_node, collective.bytes);
    const Transfer remote = make_ring_pass(group.node_count, collective.bytes / group.gpus_per_node);
    return {.intra_node = {2 * local.hops, 2 * local.sent_bytes},
            .inter_node = {2 * std::ceil(std::log2(group.node_count)), 2 * remote.sent_bytes}};
}

/// Each GPU sends one shard straight to every other. Its messages over the network are in flight together.
Route make_all_to_all_route(const Collective& collective, const GroupTopology& group) {
    const double local_peers = group.gpus_per_node - 1;
    const double remote_peers = collective.gpus - group.gpus_per_node;
    return {.intra_node = {local_peers, collective.bytes * local_peers / collective.gpus},
            .inter_node = {std::min(1.0, remote_peers), collective.bytes * remote_peers / collective.gpus}};
}

TimedKernel time_route(const Protocol& protocol, const Route& route, const GroupTopology& group, const Operator& op,
                       const Device& device) {
    const Cluster& cluster = device.cluster;
    const double gb_per_s = group.uses_link
                                ? cluster.link_gb_per_s * (group.gpus_per_node <= 2 ? device[kPairEfficiency] : 1)
                                : cluster.pcie_gb_per_s * device[kPcieEfficiency];
    const double efficiency = device[protocol.link_efficiency];
    double transfer_us = route.intra_node.sent_bytes / (gb_per_s * 1e3 * efficiency);
    double hops_us = route.intra_node.hops * (device[protocol.hop_us] * (group.uses_link ? 1 : device[kPcieHopFactor]));
    if (group.node_count > 1) {
        const double network_bytes_per_us = cluster.network_gbit_per_s * 1e3 / 8;
        transfer_us = std::max(transfer_us, route.inter_node.sent_bytes / (network_bytes_per_us * efficiency));
        hops_us += route.inter_node.hops * device[kNetworkHopUs];
    }

    const OpCost cost = compute_op_cost(op);
    const double message_bytes = std::get<Collective>(op.descriptor).bytes;
    KernelTime time{
        .fixed_us = device[protocol.start_us],
        // An interconnect is the slowest memory that the kernel reads, so its time is reported as the DRAM bound.
        .dram_us = std::max(transfer_us, cost.bytes() / device.gpu.dram_bytes_per_us()),
        .latency_us = hops_us + device[kFirstChunkUs] * message_bytes / (message_bytes + device[kChunkBytes]),
        .waves = 1,
        .occupancy = compute_occupancy(device.gpu, kCollectiveBlock)};
    time.achieved_occupancy = time.occupancy.warps_per_block / device.gpu.max_warps_per_sm;
    time.time_us = time.fixed_us + time.latency_us + time.dram_us;
    return {{.name = protocol.name,
             .blocks = kChannelCount,
             .block = kCollectiveBlock,
             .dram = {cost.input_bytes, cost.output_bytes},
             .serial_steps = route.intra_node.hops + route.inter_node.hops},
            time};
}

bool can_reduce_in_switch(const GroupTopology& group, const Device& device) {
    constexpr Version kFirstNcclWithSwitchReduction{2, 17};
    return device.gpu.features->has_switch_reduction &&
           device.software->libraries.nccl >= kFirstNcclWithSwitchReduction && group.node_count == 1 &&
           group.uses_link && group.gpus_per_node >= kMinGpusForSwitchReduction;
}

}  // namespace

void add_candidates(const Collective& collective, const Operator& op, const Device& device, PlanSelector& selector) {
    if (collective.gpus <= 1) {
        if (selector.begin_algorithm("local")) selector.add_candidate([](Plan& /*plan*/) {});
        return;
    }
    const GroupTopology group = place_group(device.cluster, collective.gpus, collective.rank_stride);
    const auto add_algorithm = [&](std::string_view name, std::span<const Protocol> protocols, const Route& route) {
        if (!selector.begin_algorithm(name)) return;
        for (const Protocol& protocol : protocols) {
            selector.add_candidate([&](Plan& plan) {
                const auto [kernel, time] = time_route(protocol, route, group, op, device);
                plan.add(kernel, time);
            });
        }
    };
    if (collective.kind == Collective::Kind::all_to_all) {
        add_algorithm("direct", {&kDirect, 1}, make_all_to_all_route(collective, group));
        return;
    }

    // Around a ring, an all-reduce is a reduce-scatter and then an all-gather.
    const bool is_all_reduce = collective.kind == Collective::Kind::all_reduce;
    add_algorithm("ring", kRingProtocols, make_ring_route(collective, group, is_all_reduce ? 2 : 1));
    if (!is_all_reduce) return;
    if (group.node_count > 1) add_algorithm("tree", kRingProtocols, make_tree_route(collective, group));
    if (can_reduce_in_switch(group, device)) {
        const Transfer to_switch{.hops = 2, .sent_bytes = collective.bytes * (1 + 1 / collective.gpus)};
        add_algorithm("in_switch", {&kInSwitch, 1}, {.intra_node = to_switch});
    }
}

}  // namespace layersim
