#pragma once

#include "models/convolution/transform.hpp"

// Shared by `fft` and `fft_tiling`.

namespace layersim {

/// A complex number in fp32, whatever the tensors' type.
constexpr double kComplexBytes = 8;
/// Real multiplications in one complex multiplication.
constexpr double kComplexMultiplies = 4;

constexpr PriorStdDev kFftStdDev{.architecture = 0.35, .gpu = 0.05};

/// The transform of a real plane of `rows` x `columns`, both powers of two. Hermitian symmetry halves its size.
struct Spectrum {
    int rows = 1;
    int columns = 1;

    [[nodiscard]] double points() const { return rows * (columns / 2.0 + 1); }
    [[nodiscard]] double bytes() const { return points() * kComplexBytes; }
    /// The radix-2 butterflies of one transform: samples / 2 * log2(samples).
    [[nodiscard]] double count_butterflies() const;
};

/// The requirements that both FFT algorithms have.
SupportResult check_spectral_support(const ConvProblem& problem);

/// One launch that transforms `planes`, or produces them where `is_inverse`.
MemoryBoundKernel make_fft_kernel(const PlaneStack& planes, const Spectrum& spectrum, bool is_inverse,
                                  const WorkspaceTraffic& workspace);

/// The complex GEMM at each point of the spectrum, with its DRAM traffic.
Gemm make_spectral_gemm(const ConvProblem& problem, const Spectrum& spectrum, double tiles,
                        const WorkspaceTraffic& workspace);

/// Adds a complex GEMM with the fastest cuBLAS kernel whose tile has at least `min_tile_rows` rows.
void add_complex_gemm(Plan& plan, const Gemm& gemm, const BatchedGemmFamily& family, int min_tile_rows,
                      double real_multiplies, const Device& device);

}  // namespace layersim
