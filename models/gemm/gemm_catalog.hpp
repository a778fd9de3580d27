#pragma once

#include "models/catalog/kernel_catalog.hpp"
#include "models/gemm/tiled.hpp"

namespace layersim {

/// GEMM kernels that share an inner loop, and so their coefficients.
enum class GemmUnit : std::uint8_t {
    simt,          ///< fp32 FMAs on the SIMT units.
    matrix_cores,  ///< fp32 on AMD's matrix cores.
    tensor,        ///< Tensor cores that warps feed from registers: Volta to Ada, and AMD's narrow types.
    async_tensor,  ///< Tensor cores that read shared memory themselves: Hopper and the B200.
    scaled,        ///< fp8 and int8 with scale factors, for which serving engines bring their own kernels.
};

/// A catalog rule's kernels, and a matrix-vector kernel.
constexpr std::size_t kMaxGemmKernels = KernelCatalog::kMaxKernels + 1;

/// The kernels among which a library selects for one matmul.
struct GemmCandidates {
    GemmUnit unit = GemmUnit::simt;
    StaticVector<Tiling, kMaxGemmKernels>
        kernels;              ///< Largest first. A block of 0 threads is left to `make_gemm_block`.
    double cluster_rows = 1;  ///< Tiles of one column that are launched as a thread block cluster.
    bool splits_k = true;
    bool spills_registers = false;  ///< The accumulators leave the epilogue too few registers.
};

GemmCandidates select_gemm_candidates(const Matmul& matmul, DataType type, const Device& device);

/// Enough threads to hold the accumulators in registers, and a ring of operand panels in shared memory.
Block make_gemm_block(const Tile& tile, GemmUnit unit, double operand_bytes, const Gpu& gpu);

}  // namespace layersim
