#include <algorithm>

#include "models/catalog/kernel_catalog.hpp"
#include "models/convolution/candidates.hpp"
#include "models/convolution/fft.hpp"
#include "models/convolution/fft_spectrum.hpp"

namespace layersim {
namespace {

const MemoryBoundFamily kSquareTransform("fft_tiling.square",
                                         {.block_cycles = 4000, .dram_efficiency = 0.8, .prior_std_dev = kFftStdDev});
const MemoryBoundFamily kRowTransform("fft_tiling.row",
                                      {.block_cycles = 2000, .dram_efficiency = 0.8, .prior_std_dev = kFftStdDev});
const BatchedGemmFamily kTilingGemm("fft_tiling.gemm",
                                    {.kernel = {.compute_efficiency = 0.9, .prior_std_dev = kFftStdDev},
                                     .break_even_tile_size = 2});
const BatchedGemmFamily kTilingSkinnyGemm("fft_tiling.skinny_gemm",
                                          {.kernel = {.prior_std_dev = kFftStdDev}, .block_steps = 1});

const Coefficient kTilingForkUs("fft_tiling.fork_us", "us", 12, 0.5, 100,
                                "Host time to fork two streams and to join them", kBySetup, CoefficientRole::host);
const Coefficient kTileHostUs("fft_tiling.tile_host_us", "us", 12, 0.5, 100,
                              "Host time of one tile beyond its launches", kBySetup, CoefficientRole::host);

constexpr int kTileSize = 32;
constexpr int kLongRowSize = 256;
/// Tiles alternate between two streams, each with buffers of its own.
constexpr double kTilingStreamCount = 2;

/// A filter of one row or one column at a stride of 1 needs transforms along that axis alone.
bool is_one_dimensional(const ConvProblem& problem) {
    return !problem.is_strided() && std::min(problem.window.height.filter, problem.window.width.filter) == 1;
}

/// A tile produces the outputs whose windows it contains. A stride only discards some of them afterwards.
double count_tiles_along(const WindowAxis& axis, double tile_size, Pass pass) {
    const double unstrided_outputs =
        pass == Pass::backward_data ? axis.input : axis.input + 2 * axis.pad - axis.filter + 1;
    return ceil_div(unstrided_outputs, tile_size - axis.filter + 1);
}

struct FftTiling {
    Spectrum spectrum;
    double count = 1;
    double image_rows = 1;  ///< Transforms of one channel of one image in one tile.
};

FftTiling make_fft_tiling(const ConvProblem& problem) {
    const WindowAxis& height = problem.window.height;
    const WindowAxis& width = problem.window.width;
    if (!is_one_dimensional(problem)) {
        return {{kTileSize, kTileSize},
                count_tiles_along(height, kTileSize, problem.pass) * count_tiles_along(width, kTileSize, problem.pass)};
    }
    const bool is_along_rows = height.filter == 1 && (width.filter > 1 || width.input > 1);
    const WindowAxis& axis = is_along_rows ? width : height;
    const int tile_size = axis.filter < kTileSize ? kTileSize : kLongRowSize;
    return {{1, tile_size}, count_tiles_along(axis, tile_size, problem.pass), (is_along_rows ? height : width).output};
}

void add_tile_transform(Plan& plan, PlaneStack planes, bool is_inverse, const FftTiling& tiles,
                        const WorkspaceTraffic& workspace, const Device& device) {
    if (!planes.is_filter) {
        planes.count *= tiles.image_rows;
        planes.height /= tiles.image_rows;
        planes.width /= tiles.count;
    }
    const MemoryBoundFamily& family = tiles.spectrum.rows == 1 ? kRowTransform : kSquareTransform;
    family.add(plan, make_fft_kernel(planes, tiles.spectrum, is_inverse, workspace), device);
}

void add_tile_gemm(Plan& plan, const Gemm& gemm, const Spectrum& spectrum, const Device& device) {
    static const KernelCatalog kCatalog(
        "convolution/fft_tiling", {{.name = "skinny", .is_flag = true}, {.name = "one_dimensional", .is_flag = true}},
        {{.name = "min_tile_rows", .min = 1}, {.name = "real_multiplies", .min = 1}});
    const CatalogRule& rule = kCatalog.get_parameters(device, {is_skinny(gemm), spectrum.rows == 1});
    add_complex_gemm(plan, gemm, is_skinny(gemm) ? kTilingSkinnyGemm : kTilingGemm, rule.get<int>(0), rule.get(1),
                     device);
}

/// Every kernel runs once for each tile, except the filter's transform: the first kernel, or the last in
/// `backward_filter`.
void repeat_for_tiles(Plan& plan, double tiles, Pass pass, const Device& device) {
    if (tiles == 1) return;
    for (TimedKernel& timed : std::span(plan.kernels.data(), plan.kernels.size())
                                  .subspan(pass == Pass::backward_filter ? 0 : 1, plan.kernels.size() - 1)) {
        const double tile_us = compute_overlapped_us(timed, kTilingStreamCount, device.gpu);
        plan.time_us += tiles * tile_us - timed.time.time_us;
        plan.launches += tiles - 1;
        timed.time.time_us = tile_us;
        timed.kernel.launches = tiles;
    }
}

}  // namespace

SupportResult check_fft_tiling_support(const ConvProblem& problem) {
    const WindowAxis& height = problem.window.height;
    const WindowAxis& width = problem.window.width;
    if (std::max(height.stride, width.stride) > 2) return std::unexpected("needs a stride of 1 or 2");
    if (std::max(height.filter, width.filter) > (is_one_dimensional(problem) ? kLongRowSize : kTileSize)) {
        return std::unexpected("needs a filter of at most 32x32, or of one row of at most 256");
    }
    const bool is_line = is_one_dimensional(problem) && std::min(height.input, width.input) == 1;
    if (problem.pass == Pass::backward_filter && !is_line) {
        return std::unexpected("has a backward-filter form only in one dimension");
    }
    return check_spectral_support(problem);
}

void plan_fft_tiling(const ConvProblem& problem, const Device& device, Plan& plan) {
    const FftTiling tiles = make_fft_tiling(problem);
    const double rows = problem.batch * tiles.image_rows;
    const double tile_spectra = rows * (problem.channels + problem.filters);
    plan.workspace_bytes =
        (problem.channels * problem.filters + std::min(tiles.count, kTilingStreamCount) * tile_spectra) *
        tiles.spectrum.bytes();
    const WorkspaceTraffic workspace(problem, plan.workspace_bytes, device);
    const auto [first, second, result] = get_pass_tensors(problem);

    add_tile_transform(plan, second, false, tiles, workspace, device);
    add_tile_transform(plan, first, false, tiles, workspace, device);
    add_tile_gemm(plan, make_spectral_gemm(problem, tiles.spectrum, rows, workspace), tiles.spectrum, device);
    add_tile_transform(plan, result, true, tiles, workspace, device);
    repeat_for_tiles(plan, tiles.count, problem.pass, device);
    if (tiles.spectrum.rows > 1) plan.library_host_us = device[kTilingForkUs] + tiles.count * device[kTileHostUs];
}

}  // namespace layersim
