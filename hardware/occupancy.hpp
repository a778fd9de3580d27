#pragma once

#include "hardware/gpu.hpp"

namespace layersim {

/// What one thread block holds while it is resident on an SM.
struct Block {
    int threads = 256;
    int registers_per_thread = 32;
    int shared_bytes = 0;
};

enum class OccupancyLimit : std::uint8_t { warps, blocks, registers, shared_memory };

inline Names get_names(OccupancyLimit /*unused*/) {
    static constexpr auto kNames = std::to_array<std::string_view>({"warps", "blocks", "registers", "shared memory"});
    return kNames;
}

struct Occupancy {
    int resident_blocks = 0;  ///< On one SM; 0 where the block does not fit.
    int warps_per_block = 0;
    OccupancyLimit limit = OccupancyLimit::warps;
};

Occupancy compute_occupancy(const Gpu& gpu, const Block& block);

/// The blocks that run at once on the whole GPU, with at least one on each SM.
double compute_blocks_per_wave(const Gpu& gpu, const Block& block);

}  // namespace layersim
