#pragma once

#include "models/kernel.hpp"
#include "models/op_cost.hpp"

namespace layersim {

/// The bytes of one pass over these tensors that miss the L2.
Traffic compute_dram_traffic(const OpCost& cost, CacheState cache, const Device& device);

/// The fraction of reads that miss the L2, for data last touched `footprint_bytes` of other data ago by an earlier
/// kernel.
double compute_l2_miss_ratio(double footprint_bytes, const Device& device);

/// The same for a block's second pass over its data, while the resident blocks hold `live_bytes` between them.
double compute_reread_miss_ratio(double live_bytes, const Device& device);

}  // namespace layersim
