#include "hardware/cluster.hpp"

#include <algorithm>
#include <cmath>

namespace layersim {

Cluster make_default_cluster(const Gpu& gpu) {
    return {.gpus_per_node = gpu.gpus_per_node,
            .link_gb_per_s = gpu.link_gb_per_s_per_direction,
            .max_linked_gpus = gpu.max_linked_gpus,
            .pcie_gb_per_s = gpu.pcie_gb_per_s_per_direction,
            .network_gbit_per_s = gpu.network_gbit_per_s};
}

GroupTopology place_group(const Cluster& cluster, double gpu_count, double rank_stride) {
    const double gpus_per_node = std::clamp(std::floor(cluster.gpus_per_node / rank_stride), 1.0, gpu_count);
    const bool is_joined = cluster.max_linked_gpus == 0 || gpus_per_node <= cluster.max_linked_gpus;
    return {.node_count = std::ceil(gpu_count / gpus_per_node),
            .gpus_per_node = gpus_per_node,
            .uses_link = cluster.link_gb_per_s > 0 && is_joined};
}

}  // namespace layersim
