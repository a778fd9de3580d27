#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "sim/ir/memory_kind.hpp"
#include "sim/support/units.hpp"

namespace layersim {

/// Bytes by `MemoryKind`.
struct MemoryUse {
    std::array<double, kMemoryKindCount> bytes{};

    double& operator[](MemoryKind kind) { return bytes[static_cast<std::size_t>(kind)]; }
    double operator[](MemoryKind kind) const { return bytes[static_cast<std::size_t>(kind)]; }
    MemoryUse& operator+=(const MemoryUse& other) {
        for (std::size_t kind = 0; kind < kMemoryKindCount; ++kind) bytes[kind] += other.bytes[kind];
        return *this;
    }
    [[nodiscard]] double total() const {
        double sum = 0;
        for (const double kind_bytes : bytes) sum += kind_bytes;
        return sum;
    }
};

struct GenerationTotals {
    double first_token_us = 0;  ///< TTFT.
    double token_us = 0;        ///< TPOT: the mean time of each later token; 0 where there is none.
    double tokens_per_s = 0;    ///< Generated, over all sequences and the whole time.
    double cache_bytes = 0;     ///< On each GPU, at the last token.
    double largest_batch = 0;   ///< That fits in memory; 0 where none does.
};

/// One step, or one whole generation. Times, FLOPs and memory are those of each GPU.
struct Totals {
    double time_us = 0;
    double time_low_us = 0;
    double time_high_us = 0;
    double gpu_time_us = 0;       ///< The sum of kernel times.
    double host_time_us = 0;      ///< The host's own work, most of which overlaps the kernels.
    double communication_us = 0;  ///< The part of `gpu_time_us` in collectives.
    double launches = 0;
    double flops = 0;
    double recomputed_flops = 0;  ///< The part of `flops` that activation checkpointing repeats.
    double parameters = 0;        ///< Trainable, of the whole model.

    double samples = 0;  ///< The batch, times the data-parallel GPUs.
    double tokens = 0;   ///< Generated, or else read; 0 for a network without sequences.

    double peak_memory_bytes = 0;
    MemoryUse memory;           ///< At the peak.
    double capacity_bytes = 0;  ///< What the GPU, or a serving engine, leaves for tensors.

    std::optional<GenerationTotals> generation;

    [[nodiscard]] bool fits() const { return peak_memory_bytes <= capacity_bytes; }
    [[nodiscard]] double samples_per_s() const { return samples / time_us * kUsPerSecond; }
};

}  // namespace layersim
