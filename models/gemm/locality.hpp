#pragma once

#include "models/gemm/tiled.hpp"

namespace layersim {

/// The largest power of two that divides a row's bytes.
double get_alignment_bytes(double row_bytes);

/// True where one side is so narrow that libraries treat it as a few vectors.
bool is_matrix_vector(const Matmul& matmul);

/// True where edge tiles are partial for every kernel: along the rows, or for fp32 along two of the three sides.
bool has_partial_tiles(const Matmul& matmul, DataType type);

/// What a matmul's access pattern costs beyond one pass over its tensors.
class Locality {
public:
    Locality(const Matmul& matmul, const Gemm& gemm, DataType type, const Device& device);

    /// The fraction that stalls on distant rows add to the inner loop and, in fp32, to the time of DRAM accesses.
    [[nodiscard]] double stall_overhead() const { return stall_overhead_; }
    /// Bytes read from DRAM beyond the first pass.
    [[nodiscard]] double compute_extra_read_bytes(const Kernel& kernel, double wave_blocks) const;

private:
    const Gemm& gemm_;
    const Gpu& gpu_;
    double stall_overhead_;
    double overfetched_bytes_ = 0;
    double drift_reread_fraction_;
    double drift_onset_bytes_;
    double drift_onset_waves_;
    double scatter_reread_fraction_ = 0;
};

}  // namespace layersim
