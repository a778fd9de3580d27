#include "models/convolution/precomputed.hpp"

#include "models/convolution/conv_catalog.hpp"
#include "models/convolution/grouping.hpp"
#include "models/convolution/implicit_gemm.hpp"
#include "models/convolution/layout_conversions.hpp"
#include "models/convolution/operands.hpp"
#include "models/convolution/staging.hpp"
#include "models/convolution/tensor_cores.hpp"
#include "models/convolution/tile_family.hpp"

namespace layersim {
namespace {

constexpr PriorStdDev kPrecomputedStdDev{.all = 0.5, .architecture = 0.3, .gpu = 0.03, .library = 0.1};

const TileFamily kTuned("precomp_gemm",
                        {.kernel = {.fixed_us = 5,
                                    .compute_efficiency = 0.92,
                                    .dram_efficiency = 0.85,
                                    .step_cycles = 1200,
                                    .non_overlap_factor = 0.3,
                                    .prior_std_dev = kPrecomputedStdDev},
                         .block_overhead_cycles = 0.2,
                         .drain_cycles = 0.1,
                         .contention_cycles = 100,
                         .store_cost = 2.5,
                         .load_cost = 0.8,
                         .tiles = {{.tile = {128, 64, 8}, .rate = 0.97, .step = 1},
                                   {.tile = {128, 128, 8}, .rate = 1, .step = 1.2},
                                   {.tile = {128, 32, 8}, .rate = 0.85, .step = 1},
                                   {.tile = {128, 32, 32}, .rate = 0.85, .step = 1.2, .variant = "sliced"}}});

/// The precompiled backward kernels invert the padding, which fails where it is as wide as the filter.
bool has_unsupported_padding(const ConvProblem& problem) {
    const auto is_overpadded = [](const WindowAxis& axis) { return axis.pad >= axis.filter * axis.dilation; };
    return problem.pass != Pass::forward && !problem.library.has_generated_kernels &&
           (is_overpadded(problem.window.height) || is_overpadded(problem.window.width));
}

void add_sliced_candidates(const ConvProblem& problem, const Gemm& gemm, const TileTimer& timer, const Device& device,
                           ConvCandidates& candidates) {
    static const ConvCatalog kCatalog("convolution/sliced");
    for (const Tiling& tiling : kCatalog.find_kernels(problem, device)) {
        candidates.add_unless_pruned(timer.compute_lower_bound_us(gemm, tiling.tile), 1, [&](Plan& plan) {
            const LayoutConversions conversions(problem, 1, device);
            conversions.add_before(plan);
            add_offsets(plan, problem, device);
            timer.add(plan, "scudnn_sliced_gemm", gemm, tiling);
            conversions.add_after(plan);
        });
    }
}

void add_tuned_candidates(std::span<const Tiling> kernels, const ConvProblem& problem, const Device& device,
                          ConvCandidates& candidates) {
    const double groups = get_groups_per_launch(problem);
    const Gemm gemm = make_implicit_gemm(problem, groups, device);
    const TileTimer timer(kTuned, problem, get_simt_type(problem, device.gpu), device);
    // A block of the filter gradient reduces one output row over the batch.
    const bool is_filter_gradient = problem.pass == Pass::backward_filter;
    const int k_splits =
        is_filter_gradient ? clamp_grid_depth(problem.window.depth.output * problem.window.height.output) : 1;
    const int min_tile_width = get_min_tile_width(kernels);
    for (const Tiling& tiling : kernels) {
        if (tiling.tile.n > min_tile_width && !is_over_half_full(gemm, tiling.tile)) continue;
        const double lower_bound_us = timer.compute_lower_bound_us(gemm, tiling.tile, k_splits);
        candidates.add_unless_pruned(lower_bound_us, groups, [&](Plan& plan) {
            add_offsets(plan, problem, device);
            if (is_filter_gradient) add_zero_fill(plan, groups * problem.filter_bytes(), device);
            timer.add(plan, "scudnn_gemm", gemm, tiling, k_splits);
        });
    }
    // A pointwise convolution's k is too short to amortize the conversions from NCHW.
    if (problem.layout == Layout::nhwc || !problem.is_pointwise()) {
        add_sliced_candidates(problem, gemm, timer, device, candidates);
    }
}

}  // namespace

SupportResult check_precomputed_support(const ConvProblem& problem) {
    if (lacks_grouped_tiles(problem)) return std::unexpected("has no filter gradient for these groups in NHWC");
    if (get_element_bytes(problem.type) > 1 && has_unsupported_padding(problem)) {
        return std::unexpected("needs padding narrower than the filter");
    }
    return {};
}

void add_precomputed_candidates(const ConvProblem& problem, const Device& device, ConvCandidates& candidates) {
    if (runs_on_tensor_cores(problem, device)) return add_tensor_core_candidates(problem, device, candidates);
    static const ConvCatalog kCatalog("convolution/precomputed");
    const auto kernels = kCatalog.find_kernels(problem, device);
    if (kernels.empty()) return add_general_tile_candidates(problem, device, candidates);
    add_tuned_candidates(kernels, problem, device, candidates);
}

}  // namespace layersim
