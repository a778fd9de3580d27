#include "models/convolution/tensor_cores.hpp"

#include <algorithm>

#include "models/convolution/conv_catalog.hpp"
#include "models/convolution/grouping.hpp"
#include "models/convolution/layout_conversions.hpp"
#include "models/convolution/operands.hpp"
#include "models/convolution/staging.hpp"
#include "models/convolution/tile_family.hpp"

namespace layersim {
namespace {

constexpr PriorStdDev kTensorCoreStdDev{.all = 0.4, .architecture = 0.2, .gpu = 0.05, .library = 0.1};

const TileFamily kPrecompiled("tensor_conv", {.kernel = {.fixed_us = 6,
                                                         .compute_efficiency = 0.85,
                                                         .dram_efficiency = 0.85,
                                                         .step_cycles = 1200,
                                                         .non_overlap_factor = 0.5,
                                                         .prior_std_dev = kTensorCoreStdDev},
                                              .block_overhead_cycles = 0.1,
                                              .drain_cycles = 0.1,
                                              .load_cost = 0.7});
const TileFamily kGenerated("tensor_conv8", {.kernel = {.fixed_us = 3,
                                                        .compute_efficiency = 0.93,
                                                        .dram_efficiency = 0.95,
                                                        .step_cycles = 400,
                                                        .non_overlap_factor = 0.4,
                                                        .prior_std_dev = kTensorCoreStdDev},
                                             .block_overhead_cycles = 0.05,
                                             .drain_cycles = 0.05,
                                             .contention_cycles = 20,
                                             .load_cost = 0.6});

const Coefficient kFewChannelsSpeed("tensor_conv8.few_channels_speed", "factor", 0.6, 0.05, 1,
                                    "Relative FLOP rate of a kernel whose steps span several taps");
const Coefficient kUnalignedSpeed("tensor_conv8.unaligned_speed", "factor", 0.5, 0.05, 1,
                                  "Relative FLOP rate on NCHW planes that are not a multiple of 16 bytes");

/// The minimum size of one step along k.
constexpr double kStepBytes = 64;

std::span<const Tiling> get_kernels(const ConvProblem& problem, const Device& device) {
    static const ConvCatalog kCatalog("convolution/tensor_core");
    return kCatalog.find_kernels(problem, device);
}

/// Prunes the generated tiles that cannot be the fastest at this GEMM's size.
bool is_tile_eligible(const Tile& tile, const Gemm& gemm, const Gpu& gpu) {
    constexpr Tile kDefaultTile{.m = 128, .n = 128};
    constexpr int kMinTileWidth = 32;
    constexpr double kSaturatingBlocksPerSm = 4;
    if (tile.n > kMinTileWidth && !is_over_half_full(gemm, tile)) return false;
    if (tile.n == kMinTileWidth && round_up(gemm.n, kMinTileWidth) < round_up(gemm.n, 2 * kMinTileWidth)) return true;
    const bool is_saturated = count_tiles(gemm, kDefaultTile) >= kSaturatingBlocksPerSm * gpu.sm_count;
    if (tile.m * tile.n < kDefaultTile.m * kDefaultTile.n) {
        return !is_saturated || (tile.m == kDefaultTile.m && tile.n > kMinTileWidth && gemm.n < kDefaultTile.n);
    }
    return tile.m <= kDefaultTile.m || 2 * count_tiles(gemm, tile) >= gpu.sm_count || gemm.k > gemm.m;
}

int get_channels_per_step(DataType type) { return static_cast<int>(kStepBytes / get_element_bytes(type)); }

/// GeForce cards accumulate in fp16 at twice the rate of fp32.
double get_accumulation_speedup(const ConvProblem& problem, const Device& device) {
    const Gpu& gpu = device.gpu;
    const bool accumulates_in_fp16 = problem.type == DataType::fp16 && device.software->accumulates_in_fp16;
    return accumulates_in_fp16 ? std::max(1.0, gpu.fp16_fp16acc_tflops / gpu.fp16_fp32acc_tflops) : 1;
}

ConvProblem pad_problem(ConvProblem problem, const Device& device) {
    if (packs_groups(problem)) {
        const double groups_per_tile = std::min(kPackedChannels / problem.channels, problem.groups);
        problem.channels *= groups_per_tile;
        problem.filters *= groups_per_tile;
        problem.groups = ceil_div(problem.groups, groups_per_tile);
    }
    // An engine has dedicated first-layer kernels for an image's few channels.
    constexpr double kImageChannels = 4;
    const bool is_image = device.software->uses_blocked_layouts && problem.channels <= kImageChannels;
    problem.channels = is_image ? kImageChannels : pad_channels(problem.channels, problem.type);
    problem.filters = pad_channels(problem.filters, problem.type);
    return problem;
}

/// The channels that each tap of the window contributes to k.
double get_reduced_channels(const ConvProblem& problem) {
    return problem.pass == Pass::backward_data ? problem.filters : problem.channels;
}

bool spans_taps(const ConvProblem& padded) {
    return padded.library.has_generated_kernels && !padded.is_pointwise() &&
           2 * get_reduced_channels(padded) <= get_channels_per_step(padded.type);
}

Gemm make_padded_gemm(const ConvProblem& padded, double groups, const Device& device) {
    Gemm gemm = make_implicit_gemm(padded, groups, device);
    const double taps = padded.window.filter_taps();
    const double per_tap = get_reduced_channels(padded);
    const double padded_per_tap = spans_taps(padded) ? per_tap : round_up(per_tap, get_channels_per_step(padded.type));
    if (padded.pass == Pass::backward_filter) {
        // The precompiled kernels tile each tap separately.
        gemm.m = padded.library.has_generated_kernels ? taps * padded_per_tap : per_tap;
        gemm.batch *= padded.library.has_generated_kernels ? 1 : taps;
    } else if (padded.pass == Pass::backward_data && padded.is_strided()) {
        // Each phase of the stride is a separate GEMM over the taps that contribute to it.
        const double phases = std::min(taps, padded.stride_area());
        gemm.m = padded.output_positions() * phases;
        gemm.k = padded_per_tap * taps / phases;
    } else {
        gemm.k = taps * padded_per_tap;
    }
    return gemm;
}

/// One GEMM formulation of the convolution, which is timed with every eligible tile.
struct TensorCoreGemm {
    Gemm gemm;
    double groups = 1;
    double speed = 1;
    LayoutConversions conversions;
};

void add_tile_candidates(const TensorCoreGemm& variant, const ConvProblem& problem, const Device& device,
                         ConvCandidates& candidates) {
    const Gemm& gemm = variant.gemm;
    const bool is_generated = problem.library.has_generated_kernels;
    const TileTimer timer(is_generated ? kGenerated : kPrecompiled, problem, problem.type, device,
                          variant.speed * get_accumulation_speedup(problem, device));
    for (Tiling tiling : get_kernels(problem, device)) {
        if (is_generated && !is_tile_eligible(tiling.tile, gemm, device.gpu)) continue;
        tiling.tile.k =
            static_cast<int>(tiling.tile.k * get_element_bytes(DataType::fp16) / get_element_bytes(problem.type));
        const int k_splits =
            problem.pass == Pass::backward_filter ? compute_wave_filling_splits(gemm, tiling, device.gpu) : 1;
        const double lower_bound_us =
            variant.conversions.time_us() + timer.compute_lower_bound_us(gemm, tiling.tile, k_splits);
        candidates.add_unless_pruned(lower_bound_us, variant.groups, [&](Plan& plan) {
            variant.conversions.add_before(plan);
            if (!is_generated) add_offsets(plan, problem, device);
            timer.add(plan, "tensor_core_gemm", gemm, tiling, k_splits);
            if (k_splits > 1) add_split_reduction(plan, gemm.batch * gemm.m * gemm.n, k_splits, device);
            variant.conversions.add_after(plan);
        });
    }
}

void add_nhwc_candidates(const ConvProblem& problem, const Device& device, ConvCandidates& candidates) {
    const double groups = get_groups_per_launch(problem);
    ConvProblem stored = problem;
    stored.layout = Layout::nhwc;
    stored.groups = groups;
    const ConvProblem padded = pad_problem(stored, device);
    Gemm gemm = make_padded_gemm(padded, padded.groups, device);
    if (groups > 1) gemm.dram = make_implicit_gemm(stored, groups, device).dram;
    const double speed = spans_taps(padded) ? device[kFewChannelsSpeed] : 1;
    add_tile_candidates({gemm, groups, speed, LayoutConversions(problem, groups, device)}, problem, device, candidates);
}

/// A pointwise NCHW convolution is a plain GEMM for each image, which needs no layout conversion.
void add_per_image_candidates(const ConvProblem& problem, const Device& device, ConvCandidates& candidates) {
    Gemm gemm = make_implicit_gemm(problem, problem.groups, device);
    const double pixels = problem.window.output_pixels();
    gemm.batch *= problem.batch;
    gemm.m = pixels;
    const bool is_unaligned = pad_channels(pixels, problem.type) > pixels;
    add_tile_candidates({gemm, problem.groups, is_unaligned ? device[kUnalignedSpeed] : 1}, problem, device,
                        candidates);
}

}  // namespace

bool runs_on_tensor_cores(const ConvProblem& problem, const Device& device) {
    return problem.type != DataType::fp32 && uses_matrix_units(device.gpu, problem.type) &&
           !get_kernels(problem, device).empty();
}

void add_tensor_core_candidates(const ConvProblem& problem, const Device& device, ConvCandidates& candidates) {
    const bool is_plain_gemm =
        problem.is_pointwise() && problem.window.input_pixels() == problem.window.output_pixels();
    if (is_plain_gemm && problem.layout == Layout::nchw && problem.library.has_generated_kernels &&
        problem.pass != Pass::backward_filter) {
        add_per_image_candidates(problem, device, candidates);
    }
    add_nhwc_candidates(problem, device, candidates);
}

}  // namespace layersim
