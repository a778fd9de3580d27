#pragma once

#include <string_view>

#include "sim/walk/prediction.hpp"

namespace layersim {

/// Generated tokens per second, or else samples per second.
inline double compute_throughput(const Totals& total) {
    return total.generation ? total.generation->tokens_per_s : total.samples_per_s();
}

/// The kernel time of all the layers that a row stands for.
inline double compute_row_time_us(const LayerPrediction& layer) { return layer.count * layer.gpu_time_us; }

inline std::string_view get_bound_name(const LayerPrediction& layer) { return layer.memory_bound ? "memory" : "math"; }

}  // namespace layersim
