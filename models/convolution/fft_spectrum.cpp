#include "models/convolution/fft_spectrum.hpp"

#include <algorithm>
#include <bit>

#include "models/catalog/kernel_catalog.hpp"

namespace layersim {
namespace {

const MemoryBoundFamily kMatrixVector("fft.matrix_vector", {.step_instructions = 30,
                                                            .load_latency_factor = 0.3,
                                                            .prior_std_dev = kFftStdDev});

/// The general kernel, which runs a skinny GEMM where only the largest tile is available.
const BatchedGemmFamily kGeneralGemm("fft.general_gemm", {.kernel = {.prior_std_dev = kFftStdDev}, .block_steps = 6});

/// Once a single matrix has this many of the largest tile for every SM, cuBLAS uses that tile whatever the padding.
constexpr double kSaturatingTilesPerSm = 5;

void add_matrix_vector(Plan& plan, const Gemm& gemm, const Device& device) {
    constexpr double kBlockOutputs = 8;
    MemoryBoundKernel kernel{
        .name = "cgemv", .block = {.threads = 128}, .flops = kComplexMultiplies * gemm.flops(), .dram = gemm.dram};
    kernel.blocks = gemm.batch * ceil_div(gemm.n, kBlockOutputs);
    kernel.thread_steps = kernel.dependent_loads = ceil_div(gemm.k * kBlockOutputs, kernel.block.threads);
    kernel.l2_bytes = gemm.batch * (gemm.n * gemm.k + gemm.n + gemm.k) * kComplexBytes;
    kMatrixVector.add(plan, kernel, device);
}

}  // namespace

double Spectrum::count_butterflies() const {
    const auto samples = static_cast<unsigned>(rows * columns);
    return samples / 2.0 * std::countr_zero(samples);
}

SupportResult check_spectral_support(const ConvProblem& problem) {
    const auto is_overpadded = [](const WindowAxis& axis) { return axis.pad >= axis.filter; };
    if (is_overpadded(problem.window.height) || is_overpadded(problem.window.width)) {
        return std::unexpected("needs a filter larger than the padding");
    }
    return check_transform_support(problem);
}

MemoryBoundKernel make_fft_kernel(const PlaneStack& planes, const Spectrum& spectrum, bool is_inverse,
                                  const WorkspaceTraffic& workspace) {
    // A butterfly of complex numbers takes 10 FLOPs, and real samples need half as many.
    constexpr double kButterflyFlops = 5;
    constexpr double kPlanesPerCacheLine = 16;
    MemoryBoundKernel kernel = workspace.make_transform_kernel(is_inverse ? "fft_c2r" : "fft_r2c", planes,
                                                               planes.count * spectrum.bytes(), is_inverse);
    // A thread transforms a row, and a block covers enough planes to write whole cache lines of each frequency.
    kernel.block = {.threads = spectrum.rows == 32 ? 512 : 256, .registers_per_thread = 64};
    const double block_planes = static_cast<double>(kernel.block.threads) / spectrum.rows;
    kernel.blocks = ceil_div(planes.count, block_planes);
    kernel.thread_steps = spectrum.count_butterflies() / spectrum.rows;
    kernel.dependent_loads = std::min(planes.count, kPlanesPerCacheLine);
    kernel.flops = planes.count * spectrum.count_butterflies() * kButterflyFlops;
    return kernel;
}

Gemm make_spectral_gemm(const ConvProblem& problem, const Spectrum& spectrum, double tiles,
                        const WorkspaceTraffic& workspace) {
    Gemm gemm = make_transform_domain_gemm(problem, spectrum.points(), tiles, kComplexBytes);
    gemm.dram =
        workspace.compute_traffic(gemm.k * (gemm.m + gemm.n) * spectrum.bytes(), gemm.m * gemm.n * spectrum.bytes());
    return gemm;
}

void add_complex_gemm(Plan& plan, const Gemm& gemm, const BatchedGemmFamily& family, int min_tile_rows,
                      double real_multiplies, const Device& device) {
    static const KernelCatalog kCatalog("convolution/cgemm", {}, {{.name = "has_gemv", .is_flag = true}});
    const CatalogRule& rule = kCatalog.get_rule(device, {});
    const bool has_gemv = rule.get<bool>(0);
    if (gemm.m == 1 && has_gemv) return add_matrix_vector(plan, gemm, device);

    std::span tilings(rule.kernels);
    const Tile& largest = tilings.back().tile;
    const bool is_saturated =
        ceil_div(gemm.m, largest.m) * ceil_div(gemm.n, largest.n) >= kSaturatingTilesPerSm * device.gpu.sm_count;
    while (tilings.size() > 1 && (is_saturated || tilings.front().tile.m < min_tile_rows)) tilings = tilings.subspan(1);
    const BatchedGemmFamily& selected = is_skinny(gemm) && min_tile_rows == largest.m ? kGeneralGemm : family;
    const auto [kernel, time] =
        selected.time_fastest_kernel("cgemm", gemm, tilings, real_multiplies, DataType::fp32, device);
    plan.add(kernel, time);
}

}  // namespace layersim
