#include "models/convolution/implicit_gemm.hpp"

#include <algorithm>
#include <array>

#include "models/convolution/conv_catalog.hpp"
#include "models/convolution/direct.hpp"
#include "models/convolution/general_tiles.hpp"
#include "models/convolution/grouping.hpp"
#include "models/convolution/operands.hpp"
#include "models/convolution/staging.hpp"

namespace layersim {
namespace {

const TileFamily kGeneral("implicit_gemm", {.kernel = {.fixed_us = 4.5,
                                                       .compute_efficiency = 0.85,
                                                       .dram_efficiency = 0.9,
                                                       .step_cycles = 700,
                                                       .non_overlap_factor = 0.55,
                                                       .prior_std_dev = kGeneralStdDev},
                                            .block_overhead_cycles = 0.35,
                                            .drain_cycles = 0.35,
                                            .contention_cycles = 150,
                                            .store_cost = 4,
                                            .load_cost = 1.2,
                                            .tiles = {{.tile = {32, 32, 8}, .rate = 0.85, .step = 1},
                                                      {.tile = {64, 128, 8}, .rate = 0.9, .step = 2.2},
                                                      {.tile = {64, 256, 8}, .rate = 1, .step = 3.8}}});

const TileFamily kNhwc("implicit_gemm_nhwc", {.kernel = {.fixed_us = 3.5,
                                                         .compute_efficiency = 0.7,
                                                         .dram_efficiency = 0.8,
                                                         .step_cycles = 700,
                                                         .non_overlap_factor = 0.3,
                                                         .prior_std_dev = kGeneralStdDev},
                                              .block_overhead_cycles = 0.3,
                                              .contention_cycles = 200,
                                              .load_cost = 2,
                                              .tiles = {{.tile = {32, 32, 8}, .rate = 0.4, .step = 1},
                                                        {.tile = {64, 128, 8}, .rate = 0.9, .step = 3},
                                                        {.tile = {64, 256, 8}, .rate = 1, .step = 4}}});

const TileFamily kHalf2("implicit_gemm_half2", {.kernel = {.fixed_us = 4,
                                                           .compute_efficiency = 0.75,
                                                           .dram_efficiency = 0.8,
                                                           .step_cycles = 1500,
                                                           .non_overlap_factor = 0.3,
                                                           .prior_std_dev = kGeneralStdDev},
                                                .block_overhead_cycles = 0.2});

const TileFamily kScatter("implicit_gemm_scatter", {.kernel = {.fixed_us = 3.5,
                                                               .compute_efficiency = 0.8,
                                                               .dram_efficiency = 0.8,
                                                               .step_cycles = 700,
                                                               .non_overlap_factor = 0.3,
                                                               .prior_std_dev = kGeneralStdDev},
                                                    .block_overhead_cycles = 0.5,
                                                    .contention_cycles = 200,
                                                    .store_cost = 4});
const Coefficient kScatterNhwcSpeed("implicit_gemm_scatter.nhwc_speed", "factor", 0.5, 0.05, 1,
                                    "FLOP rate of the scatter kernel in NHWC relative to NCHW");

/// The output pixels of one image that one block of the filter gradient reduces.
constexpr double kPixelsPerSplit = 512;

/// The catalog's `model` parameter: which of the families above times a rule's kernels.
enum class Model : std::uint8_t { general, nhwc, half2, scatter };
constexpr auto kModelNames = std::to_array<std::string_view>({"general", "nhwc", "half2", "scatter"});

using Kernels = std::span<const Tiling>;

/// The data gradient as one GEMM for each image, whose results are added atomically to the input pixels.
void add_scatter_candidates(Kernels kernels, const ConvProblem& problem, const Device& device,
                            ConvCandidates& candidates) {
    const double groups = get_groups_per_launch(problem);
    Gemm gemm = make_implicit_gemm(problem, groups, device);
    gemm.batch *= problem.batch;
    gemm.m = problem.patch_size();
    gemm.n = problem.window.output_pixels();
    gemm.k = problem.filters;
    gemm.dram.read_bytes += gemm.dram.write_bytes / problem.stride_area();
    const double speed = problem.layout == Layout::nhwc ? device[kScatterNhwcSpeed] : 1;
    const TileTimer timer(kScatter, problem, get_simt_type(problem, device.gpu), device, speed);
    for (const Tiling& tiling : kernels) {
        candidates.add(groups, [&](Plan& plan) {
            add_zero_fill(plan, groups * problem.input_bytes(), device);
            timer.add(plan, "dgrad_engine", gemm, tiling);
        });
    }
}

void add_half2_candidates(Kernels kernels, const ConvProblem& problem, const Device& device,
                          ConvCandidates& candidates) {
    const double groups = get_groups_per_launch(problem);
    const Gemm gemm = make_implicit_gemm(problem, groups, device);
    const TileTimer timer(kHalf2, problem, DataType::fp32, device, /*speed=*/2);
    for (const Tiling& tiling : kernels) {
        candidates.add(groups, [&](Plan& plan) { timer.add(plan, "implicit_convolve_hgemm", gemm, tiling); });
    }
}

/// The NHWC forward kernels use the widest tile that the filters fill, whatever the resulting block count.
bool has_wider_full_tile(const Tile& tile, Kernels kernels, const Gemm& gemm) {
    return std::ranges::any_of(kernels,
                               [&](const Tiling& other) { return other.tile.n > tile.n && other.tile.n <= gemm.n; });
}

void add_sgemm_candidates(Kernels kernels, bool is_nhwc, const ConvProblem& problem, const Device& device,
                          ConvCandidates& candidates) {
    const double groups = get_groups_per_launch(problem);
    const Gemm gemm = make_implicit_gemm(problem, groups, device);
    const TileTimer timer(is_nhwc ? kNhwc : kGeneral, problem, get_simt_type(problem, device.gpu), device);
    const bool is_forward = problem.pass == Pass::forward;
    const int k_splits =
        is_forward ? 1 : clamp_grid_depth(problem.batch * ceil_div(problem.window.output_pixels(), kPixelsPerSplit));
    for (const Tiling& tiling : kernels) {
        if (!is_tile_eligible(tiling.tile, kernels, gemm, device.gpu)) continue;
        if (is_nhwc && is_forward && has_wider_full_tile(tiling.tile, kernels, gemm)) continue;
        const double lower_bound_us = timer.compute_lower_bound_us(gemm, tiling.tile, k_splits);
        candidates.add_unless_pruned(lower_bound_us, groups, [&](Plan& plan) {
            if (!is_forward) add_zero_fill(plan, groups * problem.filter_bytes(), device);
            timer.add(plan, is_forward ? "implicit_convolve_sgemm" : "wgrad_engine", gemm, tiling, k_splits);
        });
    }
}

}  // namespace

SupportResult check_implicit_gemm_support(const ConvProblem& problem) {
    const bool is_8_bit = get_element_bytes(problem.type) < get_element_bytes(DataType::fp16);
    if (is_8_bit && !has_direct_kernel(problem)) return std::unexpected("has no 8-bit kernels");
    return {};
}

void add_general_tile_candidates(const ConvProblem& problem, const Device& device, ConvCandidates& candidates) {
    static const ConvCatalog kCatalog("convolution/implicit_gemm", {{"model", kModelNames}});
    const CatalogRule& rule = kCatalog.get_rule(problem, device);
    const auto model = rule.get<Model>(0);
    if (model == Model::scatter) return add_scatter_candidates(rule.kernels, problem, device, candidates);
    if (model == Model::half2) return add_half2_candidates(rule.kernels, problem, device, candidates);
    add_sgemm_candidates(rule.kernels, model == Model::nhwc, problem, device, candidates);
}

void add_implicit_gemm_candidates(const ConvProblem& problem, const Device& device, ConvCandidates& candidates) {
    (has_direct_kernel(problem) ? add_direct_candidates : add_general_tile_candidates)(problem, device, candidates);
}

}  // namespace layersim
