#include "models/gemm/matmul.hpp"

#include <algorithm>

#include "models/cache.hpp"
#include "models/gemm/matmul_timer.hpp"
#include "models/gemm/quantization.hpp"

namespace layersim {
namespace {

constexpr double kMaxSplits = 32;
constexpr double kMinSplitSteps = 2;
/// A deep matmul may also be split to even out its last wave.
constexpr double kDeepSplitWaves = 4;
constexpr double kMinDeepSplitDepth = 1024;

/// An 8-bit matmul takes 16-bit activations and gives 16-bit ones, except in an engine that is 8-bit throughout.
bool quantizes_input(const Operator& op, const Device& device) {
    return get_element_bytes(op.type) <= 1 && !device.software->keeps_int8_activations;
}

Traffic compute_first_pass_traffic(const OpCost& cost, const Operator& op, const Device& device) {
    if (op.cache != CacheState::repeated || device.timer.weight_copies == nullptr) {
        return compute_dram_traffic(cost, op.cache, device);
    }
    const double footprint_bytes = cost.weight_bytes * device[*device.timer.weight_copies] +
                                   cost.input_bytes * device[*device.timer.input_copies] +
                                   cost.output_bytes * device[*device.timer.output_copies];
    const double miss_ratio = compute_l2_miss_ratio(footprint_bytes, device);
    return {miss_ratio * (cost.input_bytes + cost.weight_bytes), miss_ratio * cost.output_bytes};
}

Gemm make_gemm(const Matmul& matmul, const Operator& op, const Device& device) {
    OpCost cost = compute_op_cost(op);
    if (quantizes_input(op, device)) {
        cost.output_bytes *= get_element_bytes(DataType::bf16) / get_element_bytes(op.type);
    }
    return {.batch = matmul.batch,
            .m = matmul.m,
            .n = matmul.n,
            .k = matmul.k,
            .a_element_bytes = get_element_bytes(op.type),
            .b_element_bytes = get_element_bytes(matmul.weight_type.value_or(op.type)),
            .dram = compute_first_pass_traffic(cost, op, device)};
}

/// A kernel that may be the fastest, with the number of its tiles that cover the output.
struct ShortlistEntry {
    Tiling kernel;
    double tile_count;
};

/// Leaves out the tiles that are mostly padding, and those smaller than one that already saturates the GPU.
StaticVector<ShortlistEntry, kMaxGemmKernels> make_shortlist(const GemmCandidates& candidates, const Gemm& gemm,
                                                             const Gpu& gpu) {
    constexpr double kSaturatingWaves = 4;
    constexpr double kNegligiblePadding = 1.04;
    constexpr double kMaxPadding = 4;
    const double max_rows = std::max(kMaxPadding * gemm.m, 2.0 * candidates.kernels.back().tile.m);
    StaticVector<ShortlistEntry, kMaxGemmKernels> shortlist;
    double saturating_area = 0;
    double saturating_outputs = std::numeric_limits<double>::infinity();
    for (const Tiling& kernel : candidates.kernels) {
        if (kernel.tile.m > max_rows) continue;
        const double area = kernel.tile.m * kernel.tile.n;
        const double tile_count = count_tiles(gemm, kernel.tile);
        if (area < saturating_area && saturating_outputs <= kNegligiblePadding * tile_count * area) continue;
        shortlist.push_back({kernel, tile_count});
        if (tile_count >= kSaturatingWaves * gpu.sm_count && tile_count * area < saturating_outputs) {
            saturating_area = area;
            saturating_outputs = tile_count * area;
        }
    }
    return shortlist;
}

/// The most splits along k that make no more than `max_blocks` blocks, each at least `min_depth` deep.
int count_k_splits(const Gemm& gemm, double tile_count, double max_blocks, double min_depth) {
    return static_cast<int>(std::clamp(std::min(max_blocks / tile_count, gemm.k / min_depth), 1.0, kMaxSplits));
}

}  // namespace

void add_candidates(const Matmul& matmul, const Operator& op, const Device& device, PlanSelector& selector) {
    const GemmCandidates candidates = select_gemm_candidates(matmul, op.type, device);
    const Gemm gemm = make_gemm(matmul, op, device);
    const MatmulTimer timer(matmul, gemm, op.type, op.cache, candidates, device);
    const auto add_kernel = [&](const ShortlistEntry& entry, int k_splits) {
        const auto compute_lower_bound_us = [&] {
            return timer.compute_lower_bound_us(entry.kernel.tile, entry.tile_count, k_splits) +
                   (k_splits > 1 ? get_split_reduction_lower_bound_us(device) : 0);
        };
        if (selector.has_plan() && compute_lower_bound_us() >= selector.pruning_threshold_us()) {
            selector.prune_candidate();
            return;
        }
        selector.add_candidate([&](Plan& plan) {
            const double rows = matmul.batch * matmul.m;
            if (quantizes_input(op, device)) add_quantization_kernels(plan, rows, matmul.k, op, device);
            const auto [kernel, time] = timer.time_tiling(entry.kernel, k_splits);
            plan.add(kernel, time);
            if (k_splits > 1) add_split_reduction(plan, rows * matmul.n, k_splits, device);
        });
    };

    const auto shortlist = make_shortlist(candidates, gemm, device.gpu);
    if (selector.begin_algorithm("tiled")) {
        for (const ShortlistEntry& entry : shortlist) add_kernel(entry, 1);
    }
    if (!candidates.splits_k || !selector.begin_algorithm("split_k")) return;
    const double sm_count = device.gpu.sm_count;
    for (const ShortlistEntry& entry : shortlist) {
        const int splits = count_k_splits(gemm, entry.tile_count, sm_count, kMinSplitSteps * entry.kernel.tile.k);
        if (splits > 1) add_kernel(entry, splits);
        const int deep_splits = count_k_splits(gemm, entry.tile_count, kDeepSplitWaves * sm_count, kMinDeepSplitDepth);
        if (deep_splits > splits) add_kernel(entry, deep_splits);
    }
}

}  // namespace layersim
