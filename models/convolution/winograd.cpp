#include "models/convolution/winograd.hpp"

#include <algorithm>
#include <ranges>

#include "models/convolution/conv_catalog.hpp"
#include "models/convolution/power.hpp"
#include "models/convolution/transform.hpp"

namespace layersim {
namespace {

constexpr PriorStdDev kWinogradStdDev{.architecture = 0.3, .gpu = 0.05};

constexpr PriorStdDev kWinogradMemoryStdDev{.architecture = 0.3, .gpu = 0.25};

const MemoryBoundFamily kFilterTransform("winograd.filter", {.thread_instructions = 200, .block_cycles = 1500});
const KernelFamily kWinogradGemm("winograd",
                                 {.compute_efficiency = 0.9, .step_cycles = 1500, .prior_std_dev = kWinogradStdDev});
const Coefficient kBlockSteps("winograd.block_steps", "steps", 1.5, 0.1, 10,
                              "A block's prologue and output transform, in steps of 8 channels", kWinogradStdDev);
const Coefficient kStoreSteps("winograd.store_steps", "steps", 0.5, 0.02, 10,
                              "Extra steps to store a full block of outputs that miss the L2", kWinogradStdDev);
const Coefficient kHaloOverhead("winograd.halo_overhead", "fraction", 1, 0.02, 8,
                                "Extra input that a block reads from DRAM around its patch", kWinogradMemoryStdDev);
const Coefficient kRefetchFactor("winograd.refetch_factor", "factor", 1, 0.02, 8,
                                 "Fetches by each wave of filters that exceed the L2", kWinogradStdDev);
const Coefficient kUnalignedOverhead("winograd.unaligned_overhead", "fraction", 2, 0.02, 20,
                                     "Extra DRAM traffic of outputs whose rows end inside a sector",
                                     kWinogradMemoryStdDev);

const Coefficient kSplitPatchCost("winograd.split_patch_cost", "fraction", 0.03, 0.001, 0.5,
                                  "Relative time that each further image in a block's patch adds", kWinogradStdDev);

/// The output pixels of one block, in one or several images. A catalog rule enables the first `patch_shape_count`.
struct Patch {
    double images;
    double height;
    double width;
};
constexpr auto kPatches = std::to_array<Patch>({{1, 8, 16}, {2, 4, 16}, {4, 2, 16}, {2, 8, 8}, {4, 4, 8}});

constexpr double kPoints = 16;

// Operations on one tile of one channel, as Nsight counts them on a V100. The output's include its scaling.
constexpr double kInputTileFlops = 32;
constexpr double kOutputTileFlops = 74;
constexpr double kFilterFlops = 58;

Kernel make_gemm_kernel(const ConvProblem& problem, const PassTensors& tensors, const Tiling& tiling,
                        const Patch& patch, double filter_bytes, const Device& device) {
    const Tile& tile = tiling.tile;
    const double element_bytes = get_element_bytes(problem.type);
    const double columns = ceil_div(tensors.result.width, patch.width);
    const double patches =
        ceil_div(problem.batch, patch.images) * ceil_div(tensors.result.height, patch.height) * columns;
    const Gemm gemm = make_transform_domain_gemm(problem, 1, patches * tile.m, sizeof(float));
    Kernel kernel = make_tiled_kernel("winograd_product", gemm, tiling);
    kernel.flops =
        kPoints * kernel.flops +
        kernel.blocks * tile.m * (kernel.serial_steps * tile.k * kInputTileFlops + tile.n * kOutputTileFlops);

    const OpCost cost{.input_bytes = tensors.first.elements() * element_bytes + filter_bytes,
                      .output_bytes = tensors.result.elements() * element_bytes};
    const double patch_bytes = patch.images * (patch.height + 2) * (patch.width + 2) * element_bytes;
    kernel.l2_bytes = kernel.blocks * gemm.k * (patch_bytes + kPoints * tile.n * sizeof(float)) + cost.output_bytes;
    kernel.dram = compute_dram_traffic(cost, problem.cache, device);
    // Each wave spans all filters, so it fetches them again where they exceed the L2.
    const double wave_blocks = compute_blocks_per_wave(device.gpu, tiling.block);
    const double later_waves = std::min(patches, ceil_div(kernel.blocks, wave_blocks)) - 1;
    const double refetched_bytes =
        later_waves * filter_bytes * compute_reread_miss_ratio(filter_bytes, device) * device[kRefetchFactor];
    if (columns > 1) {
        // The grid iterates over the batch before the columns, so adjacent patches do not share cache lines in time.
        const double miss_ratio = compute_l2_miss_ratio(cost.bytes() / columns, device);
        kernel.dram.read_bytes *= 1 + miss_ratio * device[kHaloOverhead];
        if (std::fmod(tensors.result.width * element_bytes, kSectorBytes) != 0) {
            kernel.dram.read_bytes += cost.output_bytes * miss_ratio * device[kUnalignedOverhead];
        }
    }
    kernel.dram.read_bytes += refetched_bytes;
    return kernel;
}

KernelTime time_gemm_kernel(const Kernel& kernel, const Patch& patch, KernelRates rates, const Device& device) {
    const double full_bytes = kernel.blocks * patch.images * patch.height * patch.width * kernel.tile.n * sizeof(float);
    rates.block_steps = device[kBlockSteps] + device[kStoreSteps] * kernel.dram.write_bytes / full_bytes;
    rates.block_us = rates.block_steps * rates.step_us;
    if (patch.images > 1) rates.flops_per_us /= 1 + device[kSplitPatchCost] * (patch.images - 1);
    return time_kernel(kernel, rates, device.gpu);
}

}  // namespace

SupportResult check_winograd_support(const ConvProblem& problem) {
    if (problem.window.height.filter != 3 || problem.window.width.filter != 3)
        return std::unexpected("needs a 3x3 filter");
    if (problem.is_strided()) return std::unexpected("needs a stride of 1");
    if (problem.pass == Pass::backward_filter) return std::unexpected("has no backward-filter form");
    return check_transform_support(problem);
}

void plan_winograd(const ConvProblem& problem, const Device& device, Plan& plan) {
    static const ConvCatalog kCatalog("convolution/winograd", {{.name = "patch_shape_count", .min = 1}});
    const CatalogRule& rule = kCatalog.get_rule(problem, device);
    const Tiling& tiling = rule.kernels.front();
    const Tile& tile = tiling.tile;
    const PassTensors tensors = get_pass_tensors(problem);
    const Gemm channels = make_transform_domain_gemm(problem, 1, 1, sizeof(float));
    const double padded_filters = round_up(channels.k, tile.k) * round_up(channels.n, tile.n);
    const double transformed_bytes = padded_filters * kPoints * sizeof(float);
    plan.workspace_bytes = transformed_bytes + problem.filter_bytes();

    const WorkspaceTraffic workspace(problem, plan.workspace_bytes, device);
    MemoryBoundKernel filter =
        workspace.make_transform_kernel("winograd_filter", tensors.second, transformed_bytes, false);
    filter.block = {.threads = 128, .registers_per_thread = 40, .shared_bytes = 8704};
    filter.blocks = padded_filters / filter.block.threads;
    filter.flops = padded_filters * kFilterFlops;
    kFilterTransform.add(plan, filter, device);

    const KernelRates rates =
        kWinogradGemm.compute_rates(device, compute_convolution_flops_per_us(device, DataType::fp32));
    std::optional<TimedKernel> best;
    for (const Patch& patch : kPatches | std::views::take(rule.get<int>(0))) {
        const Kernel kernel = make_gemm_kernel(problem, tensors, tiling, patch, transformed_bytes, device);
        const KernelTime time = time_gemm_kernel(kernel, patch, rates, device);
        if (!best || time.time_us < best->time.time_us) best = {kernel, time};
    }
    plan.add(best->kernel, best->time);
}

}  // namespace layersim
