#include "models/convolution/fft.hpp"

#include <algorithm>

#include "models/catalog/kernel_catalog.hpp"
#include "models/convolution/fft_spectrum.hpp"

namespace layersim {
namespace {

const MemoryBoundFamily kSmallTransform("fft.small",
                                        {.block_cycles = 2000, .dram_efficiency = 0.7, .prior_std_dev = kFftStdDev});
const MemoryBoundFamily kLargeTransform("fft.large",
                                        {.block_cycles = 2000, .dram_efficiency = 0.7, .prior_std_dev = kFftStdDev});
const MemoryBoundFamily kTwoPassTransform("fft.two_pass",
                                          {.block_cycles = 2000, .dram_efficiency = 0.8, .prior_std_dev = kFftStdDev});
const MemoryBoundFamily kFftTranspose("fft.transpose", {.dram_efficiency = 0.9, .prior_std_dev = kFftStdDev});
const MemoryBoundFamily kMultiplyAndSum("fft.multiply_and_sum",
                                        {.step_instructions = 200, .prior_std_dev = kFftStdDev});
const BatchedGemmFamily kFftGemm("fft.gemm", {.kernel = {.compute_efficiency = 0.95, .prior_std_dev = kFftStdDev},
                                              .break_even_tile_size = 2});
const BatchedGemmFamily kFftSkinnyGemm("fft.skinny_gemm", {.kernel = {.prior_std_dev = kFftStdDev}, .block_steps = 1});

constexpr int kMinFftSize = 16;
constexpr int kMaxFftSize = 256;
/// Up to this size, a block transforms several planes and writes them in the order that the GEMM reads.
constexpr int kMaxSmallFftSize = 32;
/// Up to this size, a plane fits in shared memory. Larger ones take one kernel for the rows and one for the columns.
constexpr int kMaxOnePassFftSize = 64;
/// For a batch in this range, large spectra are multiplied without transposes.
constexpr double kMinDirectBatch = 8;
constexpr double kMaxDirectBatch = 63;

double get_padded_size(const WindowAxis& axis) { return axis.input + 2 * axis.pad; }

int get_min_tile_rows(const Gemm& gemm, const Device& device) {
    static const KernelCatalog kCatalog("convolution/fft", {{"m"}, {"n"}, {.name = "skinny", .is_flag = true}},
                                        {{.name = "min_tile_rows", .min = 1}});
    return kCatalog.get_parameters(device, {gemm.m, gemm.n, is_skinny(gemm)}).get<int>(0);
}

void add_transform(Plan& plan, const PlaneStack& planes, const Spectrum& spectrum, bool is_inverse,
                   const WorkspaceTraffic& workspace, const Device& device) {
    MemoryBoundKernel kernel = make_fft_kernel(planes, spectrum, is_inverse, workspace);
    if (spectrum.columns <= kMaxSmallFftSize) return kSmallTransform.add(plan, kernel, device);
    if (spectrum.columns <= kMaxOnePassFftSize) return kLargeTransform.add(plan, kernel, device);
    // The second pass reads the spectrum and writes it back.
    const double spectra_bytes = planes.count * spectrum.bytes();
    const Traffic second = workspace.compute_traffic(spectra_bytes, spectra_bytes);
    kernel.dram = {kernel.dram.read_bytes + second.read_bytes, kernel.dram.write_bytes + second.write_bytes};
    kernel.l2_bytes += 2 * spectra_bytes;
    split_into_launches(kernel, 2);
    kernel.thread_steps /= 2;
    kTwoPassTransform.add(plan, kernel, device);
}

/// Transposes the three tensors' spectra between plane-major and frequency-major order.
void add_transposes(Plan& plan, double bytes, const WorkspaceTraffic& workspace, const Device& device) {
    constexpr double kThreadElements = 4;
    MemoryBoundKernel kernel{
        .name = "fft_transpose", .dram = workspace.compute_traffic(bytes, bytes), .l2_bytes = 2 * bytes};
    split_into_launches(kernel, 3);
    kernel.blocks = ceil_div(bytes / kernel.launches, kComplexBytes * kThreadElements * kernel.block.threads);
    kernel.thread_steps = kThreadElements;
    kFftTranspose.add(plan, kernel, device);
}

/// Each thread accumulates 8 x 4 results at one frequency, and loads its own operands.
void add_multiply_and_sum(Plan& plan, const Gemm& gemm, const Device& device) {
    constexpr double kRows = 8;
    constexpr double kColumns = 4;
    const double threads = gemm.batch * ceil_div(gemm.m, kRows) * ceil_div(gemm.n, kColumns);
    MemoryBoundKernel kernel{.name = "fft_multiply_and_sum",
                             .block = {128, 128},
                             .flops = kComplexMultiplies * gemm.flops(),
                             .dram = gemm.dram};
    kernel.blocks = ceil_div(threads, kernel.block.threads);
    kernel.thread_steps = kernel.dependent_loads = gemm.k;
    kernel.l2_bytes = threads * (gemm.k * (kRows + kColumns) + kRows * kColumns) * kComplexBytes;
    kMultiplyAndSum.add(plan, kernel, device);
}

}  // namespace

SupportResult check_fft_support(const ConvProblem& problem) {
    if (problem.is_strided()) return std::unexpected("needs a stride of 1");
    if (std::max(get_padded_size(problem.window.height), get_padded_size(problem.window.width)) > kMaxFftSize) {
        return std::unexpected("needs a padded image of at most 256x256");
    }
    return check_spectral_support(problem);
}

void plan_fft(const ConvProblem& problem, const Device& device, Plan& plan) {
    const int fft_size =
        clamp_to_power_of_two(std::max(get_padded_size(problem.window.height), get_padded_size(problem.window.width)),
                              kMinFftSize, kMaxFftSize);
    const Spectrum spectrum{fft_size, fft_size};
    const auto [first, second, result] = get_pass_tensors(problem);
    const double spectra_bytes = (first.count + second.count + result.count) * spectrum.bytes();
    // Two ping-pong buffers, and the flipped filter.
    plan.workspace_bytes =
        2 * std::max(first.count + second.count, result.count) * spectrum.bytes() + problem.filter_bytes();
    const WorkspaceTraffic workspace(problem, spectra_bytes, device);

    if (problem.pass == Pass::forward) {
        MemoryBoundKernel flip = workspace.make_transform_kernel("flip_filter", second, problem.filter_bytes(), false);
        flip.blocks = ceil_div(second.elements(), flip.block.threads);
        kFftTranspose.add(plan, flip, device);
    }
    add_transform(plan, first, spectrum, false, workspace, device);
    add_transform(plan, second, spectrum, false, workspace, device);

    const Gemm gemm = make_spectral_gemm(problem, spectrum, problem.batch, workspace);
    const bool is_large = fft_size > kMaxSmallFftSize;
    if (is_large && !is_skinny(gemm) && problem.batch >= kMinDirectBatch && problem.batch <= kMaxDirectBatch) {
        add_multiply_and_sum(plan, gemm, device);
    } else {
        if (is_large) add_transposes(plan, spectra_bytes, workspace, device);
        add_complex_gemm(plan, gemm, is_skinny(gemm) ? kFftSkinnyGemm : kFftGemm, get_min_tile_rows(gemm, device),
                         kComplexMultiplies, device);
    }
    add_transform(plan, result, spectrum, true, workspace, device);
}

}  // namespace layersim
