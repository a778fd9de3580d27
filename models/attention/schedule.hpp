#pragma once

#include "models/gemm/tiled.hpp"

namespace layersim {

/// The cost model, and so the coefficients, of a family of fused kernels.
enum class AttentionLibrary : std::uint8_t {
    flash2,  ///< FlashAttention 2, and the kernels like it before Ampere and on AMD.
    flash3,  ///< Persistent blocks whose softmax overlaps the matmuls.
    flash4,  ///< FlashAttention 4 and FlashInfer.
};

/// Each library has a kernel for each use.
enum class AttentionUse : std::uint8_t {
    dense,   ///< Whole sequences, as in training or an encoder.
    paged,   ///< A prompt whose keys go to a serving engine's paged cache.
    decode,  ///< A few queries over a long cache.
};

/// How a library partitions an attention into blocks. A block holds `tile.m` query rows and steps over `tile.n` keys at
/// a time.
struct AttentionSchedule {
    AttentionLibrary library = AttentionLibrary::flash2;
    AttentionUse use = AttentionUse::dense;
    bool packs_heads = false;  ///< Query heads that share their keys also share a block.
    bool copies_to_pack_heads = false;
    Tiling tiling;
    double padded_dims = 0;  ///< Of a key and a value together.
    double blocks = 1;
    int splits = 1;  ///< Blocks among which one tile's keys are divided.
    double mean_steps = 1;
    double longest_steps = 1;
    double mean_keys = 1;  ///< That a block loads.
};

AttentionSchedule schedule_attention(const Attention& attention, Pass pass, const Device& device);

}  // namespace layersim
