#pragma once

#include <span>

#include "models/convolution/problem.hpp"
#include "models/gemm/tiled.hpp"
#include "models/memory_bound/memory_bound_kernel.hpp"

// Shared by the Winograd and FFT algorithms. Each transforms two of a convolution's three tensors, multiplies them with
// one batched GEMM over the points of the transform, and inverse-transforms the result into the third.

namespace layersim {

/// The requirements that all transform algorithms have.
SupportResult check_transform_support(const ConvProblem& problem);

/// One of the three tensors, as a stack of two-dimensional planes.
struct PlaneStack {
    double count = 1;
    double height = 1;
    double width = 1;
    bool is_filter = false;

    [[nodiscard]] double elements() const { return count * height * width; }
};

/// The tensors by their role in the pass.
struct PassTensors {
    PlaneStack first;   ///< The input, or in `backward_data` the output's gradient.
    PlaneStack second;  ///< The filter, or in `backward_filter` the output's gradient.
    PlaneStack result;
};

PassTensors get_pass_tensors(const ConvProblem& problem);

/// One GEMM for each of `points` points of the transform, where each channel has `tiles` transformed tiles.
Gemm make_transform_domain_gemm(const ConvProblem& problem, double points, double tiles, double get_element_bytes);

/// True where the GEMM fills neither one step nor one tile's width, as in a depthwise convolution. cuBLAS has no tuned
/// kernel for it, so block set-up dominates its time.
inline bool is_skinny(const Gemm& gemm) { return gemm.k < 8 && gemm.n <= 32; }

/// The DRAM traffic of kernels that exchange intermediate tensors through a workspace.
class WorkspaceTraffic {
public:
    WorkspaceTraffic(const ConvProblem& problem, double workspace_bytes, const Device& device);

    [[nodiscard]] Traffic compute_traffic(double read_bytes, double write_bytes) const;
    /// A kernel that transforms `planes` into `transformed_bytes`, or back where `is_inverse`. The caller sets its
    /// grid.
    [[nodiscard]] MemoryBoundKernel make_transform_kernel(std::string_view name, const PlaneStack& planes,
                                                          double transformed_bytes, bool is_inverse) const;

private:
    double element_bytes_;
    double miss_ratio_;
    CacheState cache_;
};

/// The coefficients of the batched GEMMs that cuBLAS runs for a transform algorithm.
class BatchedGemmFamily {
public:
    struct Priors {
        KernelFamily::Priors kernel;
        double block_steps = 4;
        double break_even_tile_size = 8;
    };

    BatchedGemmFamily(std::string_view name, const Priors& priors);

    /// Times the GEMM with the fastest of `tilings`. Each multiply-add takes `real_multiplies` real ones.
    [[nodiscard]] TimedKernel time_fastest_kernel(std::string_view name, const Gemm& gemm,
                                                  std::span<const Tiling> tilings, double real_multiplies,
                                                  DataType type, const Device& device) const;

private:
    KernelFamily kernel_;
    Coefficient block_steps_;
    Coefficient break_even_tile_size_;
};

}  // namespace layersim
