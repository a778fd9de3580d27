#pragma once

#include "hardware/gpu.hpp"

namespace layersim {

/// How the GPUs of a job are connected. Every bandwidth is that of one GPU in one direction.
struct Cluster {
    double gpus_per_node = 0;
    double link_gb_per_s = 0;    ///< NVLink or Infinity Fabric; 0 where there is none.
    double max_linked_gpus = 0;  ///< That the link joins: 2 for a bridge, and 0 for the whole node.
    double pcie_gb_per_s = 0;    ///< Between the GPUs of a node that the link does not join.
    double network_gbit_per_s = 0;

    bool operator==(const Cluster&) const = default;
};

/// The vendor's reference node of this GPU, as its file describes it.
Cluster make_default_cluster(const Gpu& gpu);

/// Where the GPUs of one communication group are.
struct GroupTopology {
    double node_count = 1;
    double gpus_per_node = 1;  ///< Of the group.
    bool uses_link = false;    ///< Inside a node, instead of PCIe.
};

/// Places `gpu_count` ranks that lie `rank_stride` apart. Consecutive ranks fill one node after another.
GroupTopology place_group(const Cluster& cluster, double gpu_count, double rank_stride);

}  // namespace layersim
