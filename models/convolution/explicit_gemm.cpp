#include "models/convolution/explicit_gemm.hpp"

#include "models/cache.hpp"
#include "models/convolution/conv_catalog.hpp"
#include "models/convolution/general_tiles.hpp"
#include "models/convolution/operands.hpp"
#include "models/convolution/staging.hpp"

namespace layersim {
namespace {

const TileFamily kExplicit("explicit_gemm", {.kernel = {.fixed_us = 3.5,
                                                        .compute_efficiency = 0.9,
                                                        .dram_efficiency = 0.9,
                                                        .step_cycles = 520,
                                                        .non_overlap_factor = 0.8,
                                                        .prior_std_dev = kGeneralStdDev},
                                             .block_overhead_cycles = 0.25,
                                             .drain_cycles = 0.5,
                                             .contention_cycles = 90,
                                             .store_cost = 6,
                                             .load_cost = 1.4,
                                             .tiles = {{.tile = {32, 32, 8}, .rate = 0.95, .step = 1},
                                                       {.tile = {64, 128, 8}, .rate = 0.95, .step = 2.6},
                                                       {.tile = {64, 256, 8}, .rate = 1, .step = 4}}});

}  // namespace

SupportResult check_explicit_gemm_support(const ConvProblem& problem) {
    if (problem.pass != Pass::forward) return std::unexpected("has no backward pass");
    if (get_element_bytes(problem.type) < get_element_bytes(DataType::fp16))
        return std::unexpected("has no 8-bit kernels");
    if (problem.is_volumetric()) return std::unexpected("has no 3-D form");
    if (problem.layout == Layout::nhwc) return std::unexpected("needs NCHW");
    return {};
}

void add_explicit_gemm_candidates(const ConvProblem& problem, const Device& device, ConvCandidates& candidates) {
    static const ConvCatalog kCatalog("convolution/explicit_gemm");
    const auto& kernels = kCatalog.get_rule(problem, device).kernels;
    Gemm gemm = make_implicit_gemm(problem, 1, device);
    OpCost tensors = compute_operand_cost(problem, 1);
    tensors.input_bytes = gemm.m * gemm.k * gemm.a_element_bytes;
    gemm.dram =
        compute_dram_traffic(tensors, problem.cache == CacheState::cold ? CacheState::produced : problem.cache, device);
    // After im2col, the GEMM reads a dense matrix and gathers no window.
    ConvProblem unfolded = problem;
    unfolded.window = {};
    const TileTimer timer(kExplicit, unfolded, get_simt_type(problem, device.gpu), device);
    for (const Tiling& tiling : kernels) {
        if (!is_tile_eligible(tiling.tile, kernels, gemm, device.gpu)) continue;
        candidates.add_unless_pruned(timer.compute_lower_bound_us(gemm, tiling.tile), 1, [&](Plan& plan) {
            add_im2col(plan, problem, device);
            timer.add(plan, "explicit_convolve_sgemm", gemm, tiling);
        });
    }
}

}  // namespace layersim
