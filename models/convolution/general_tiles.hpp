#pragma once

#include <span>

#include "models/convolution/tile_family.hpp"

// Shared by `implicit_gemm` and `gemm`, whose kernels have the same tiles.

namespace layersim {

constexpr PriorStdDev kGeneralStdDev{.all = 0.5, .architecture = 0.35, .gpu = 0.03, .library = 0.1};

/// Whether the library considers this tile. It drops the narrowest of `kernels`, which are in order of width, once
/// the next one has two blocks for every SM.
inline bool is_tile_eligible(const Tile& tile, std::span<const Tiling> kernels, const Gemm& gemm, const Gpu& gpu) {
    if (tile.n > kernels.front().tile.n) return is_over_half_full(gemm, tile);
    if (kernels.size() == 1) return true;
    const Tile& wider = kernels[1].tile;
    return !is_over_half_full(gemm, wider) || count_tiles(gemm, wider) < 2 * gpu.sm_count;
}

}  // namespace layersim
