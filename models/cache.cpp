#include "models/cache.hpp"

#include <algorithm>

namespace layersim {
namespace {

constexpr PriorStdDev kByCache{.all = 0.4, .architecture = 0.25, .gpu = 0.05, .library = 0};

const Coefficient kHalfMissFill("cache.half_miss_l2_sizes", "L2 sizes", 1.1, 0.3, 2,
                                "Footprint at which half of the sequential reads miss", kByCache);
const Coefficient kTransitionWidth("cache.transition_width", "fraction", 0.25, 0.05, 0.9,
                                   "Half the width of the rise from all hits to all misses, over its centre", kByCache);
const Coefficient kRetainedFill("cache.retained_l2_sizes", "L2 sizes", 0.1, 0.005, 1,
                                "Amount of a larger footprint that the replacement policy keeps",
                                {.architecture = 1, .gpu = 0.2, .library = 0});
const Coefficient kRereadHalfMissFill("cache.reread_half_miss_l2_sizes", "L2 sizes", 0.5, 0.1, 3,
                                      "Live data at which half of a block's second pass misses", kByCache);

/// Written lines push older dirty lines out long before the L2 is full. On a V100, Nsight counts write-backs of
/// about this factor times the square of the fraction of the L2 that a layer touches.
constexpr double kEarlyWriteBack = 2.5;

double compute_smoothstep(double position) {
    const double clamped = std::clamp(position, 0.0, 1.0);
    return clamped * clamped * (3 - 2 * clamped);
}

}  // namespace

double compute_l2_miss_ratio(double footprint_bytes, const Device& device) {
    // Least-recently-used replacement keeps all of a footprint that fits, and almost none of one that does not.
    const double fill = footprint_bytes / device.gpu.l2_bytes();
    const double capacity_miss_ratio =
        compute_smoothstep(0.5 + (fill / device[kHalfMissFill] - 1) / (2 * device[kTransitionWidth]));
    return capacity_miss_ratio > 0 ? capacity_miss_ratio * fill / (fill + device[kRetainedFill]) : 0;
}

double compute_reread_miss_ratio(double live_bytes, const Device& device) {
    // Blocks drift out of step, so their reuse distances differ and the rise is more gradual than for sequential reads.
    const double fill = live_bytes / (device.gpu.l2_bytes() * device[kRereadHalfMissFill]);
    const double pressure = fill * fill * fill * fill;
    return pressure / (1 + pressure);
}

Traffic compute_dram_traffic(const OpCost& cost, CacheState cache, const Device& device) {
    const double footprint_bytes = cost.bytes() - (cost.in_place ? cost.output_bytes : 0);
    // Between its write and its read, an input is followed by half of this layer's traffic and half of its producer's,
    // which read about as much as it wrote.
    const double reuse_distance_bytes = cache == CacheState::produced ? cost.input_bytes + footprint_bytes / 2 : 0;
    const double miss_ratio = compute_l2_miss_ratio(std::max(footprint_bytes, reuse_distance_bytes), device);
    const double fill = footprint_bytes / device.gpu.l2_bytes();
    // A repeated call rewrites the lines that it dirtied before, so it evicts nothing.
    const double eviction_ratio = cache == CacheState::repeated ? 0 : std::min(1.0, kEarlyWriteBack * fill * fill);
    return {.read_bytes = cost.input_bytes * (cache == CacheState::cold ? 1 : miss_ratio) +
                          cost.weight_bytes * (cache == CacheState::repeated ? miss_ratio : 1),
            .write_bytes = cost.output_bytes * std::max(miss_ratio, eviction_ratio)};
}

}  // namespace layersim
