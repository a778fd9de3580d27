#include <numeric>

#include "models/catalog/kernel_catalog.hpp"
#include "models/convolution/transform.hpp"
#include "models/convolution/winograd.hpp"

namespace layersim {
namespace {

constexpr PriorStdDev kNonfusedStdDev{.architecture = 0.3, .gpu = 0.05};

constexpr PriorStdDev kLibraryStdDev{.architecture = 0.2, .gpu = 0.05, .library = 0.3};

const MemoryBoundFamily kNonfusedFilterTransform("winograd_nonfused.filter",
                                                 {.thread_instructions = 60, .block_cycles = 1500});
const MemoryBoundFamily kImageTransform("winograd_nonfused.image", {.thread_instructions = 300, .block_cycles = 3000});
const MemoryBoundFamily kFilterTransform5x5("winograd_nonfused.filter_5x5", {.step_instructions = 25,
                                                                             .block_cycles = 3000,
                                                                             .prior_std_dev = kLibraryStdDev});
const MemoryBoundFamily kImageTransform5x5("winograd_nonfused.image_5x5", {.step_instructions = 25,
                                                                           .block_cycles = 5000,
                                                                           .prior_std_dev = kLibraryStdDev});
const BatchedGemmFamily kNonfusedGemm("winograd_nonfused.gemm",
                                      {.kernel = {.compute_efficiency = 0.95, .prior_std_dev = kNonfusedStdDev},
                                       .break_even_tile_size = 4});
const BatchedGemmFamily kNonfusedSkinnyGemm("winograd_nonfused.skinny_gemm",
                                            {.kernel = {.prior_std_dev = kNonfusedStdDev}, .block_steps = 1});
const BatchedGemmFamily kTensorGemm("winograd_nonfused.tensor_gemm", {.kernel = {.compute_efficiency = 0.7,
                                                                                 .step_cycles = 800,
                                                                                 .prior_std_dev = kNonfusedStdDev}});

const Coefficient kNonfusedUnalignedOverhead(
    "winograd_nonfused.unaligned_overhead", "fraction", 0.5, 0.01, 10,
    "Extra DRAM time of the transformed filter's rows that start inside a sector", {.architecture = 0.5, .gpu = 0.2});

/// The forward and data-gradient transforms take a patch from each of 16 images, and pad the batch to match.
double get_images_per_block(const ConvProblem& problem) { return problem.pass == Pass::backward_filter ? 1 : 16; }

/// F(m x m, r x r), with the FLOPs for one tile of one channel. For 3x3, their sum matches Nsight's count on a V100.
struct WinogradVariant {
    double tile_pixels;
    double points;
    double patch_tiles;  ///< Along each axis of a block's patch.
    double input_flops;
    double filter_flops;
    double output_flops;
    const MemoryBoundFamily* filter_kernel;
    const MemoryBoundFamily* image_kernel;
};
constexpr WinogradVariant kVariant3x3{4, 36, 4, 360, 180, 248, &kNonfusedFilterTransform, &kImageTransform};
constexpr WinogradVariant kVariant5x5{9, 169, 2, 3400, 1400, 2600, &kFilterTransform5x5, &kImageTransform5x5};

/// The fraction of rows of `row_values` fp32 elements that start inside a 32-byte sector.
double compute_unaligned_fraction(double row_values) {
    constexpr int kSectorValues = kSectorBytes / sizeof(float);
    const auto remainder = static_cast<int>(std::fmod(row_values, kSectorValues));
    return 1 - static_cast<double>(std::gcd(remainder, kSectorValues)) / kSectorValues;
}

void add_winograd_transform(Plan& plan, const PlaneStack& planes, bool is_inverse, const WinogradVariant& variant,
                            const ConvProblem& problem, const WorkspaceTraffic& workspace, const Device& device) {
    const double point_bytes = variant.points * get_element_bytes(problem.type);
    if (planes.is_filter) {
        MemoryBoundKernel kernel =
            workspace.make_transform_kernel("winograd_filter", planes, planes.count * point_bytes, is_inverse);
        kernel.block = {.threads = 256, .shared_bytes = 9216};
        kernel.blocks = ceil_div(problem.channels, 8) * ceil_div(problem.filters, 32);
        kernel.thread_steps = variant.points;
        kernel.dram_inefficiency =
            1 + device[kNonfusedUnalignedOverhead] * compute_unaligned_fraction(problem.channels);
        kernel.flops = planes.count * variant.filter_flops;
        return variant.filter_kernel->add(plan, kernel, device);
    }
    const double rows = ceil_div(planes.height, variant.tile_pixels);
    const double columns = ceil_div(planes.width, variant.tile_pixels);
    const double channels = planes.count / problem.batch;
    const double image_groups = ceil_div(problem.batch, get_images_per_block(problem));
    const double tiles = channels * image_groups * get_images_per_block(problem) * rows * columns;
    MemoryBoundKernel kernel = workspace.make_transform_kernel(is_inverse ? "winograd_output" : "winograd_data", planes,
                                                               tiles * point_bytes, is_inverse);
    kernel.block = {.threads = 256, .registers_per_thread = 64, .shared_bytes = is_inverse ? 16640 : 22656};
    kernel.blocks =
        channels * image_groups * ceil_div(rows, variant.patch_tiles) * ceil_div(columns, variant.patch_tiles);
    if (problem.pass == Pass::backward_filter) kernel.blocks = ceil_div(tiles, kernel.block.threads);
    kernel.thread_steps = tiles * variant.points / (kernel.blocks * kernel.block.threads);
    kernel.dependent_loads =
        problem.pass == Pass::backward_filter ? 4 : std::min(problem.batch, get_images_per_block(problem)) / 4;
    kernel.flops = tiles * (is_inverse ? variant.output_flops : variant.input_flops);
    variant.image_kernel->add(plan, kernel, device);
}

void add_gemm(Plan& plan, Gemm gemm, DataType type, const Device& device) {
    static const KernelCatalog kCatalog("convolution/batched_gemm", {{.name = "tensor_cores", .is_flag = true}},
                                        {{.name = "launches_skinny_singly", .is_flag = true}});
    const bool uses_tensor_cores = type == DataType::fp16 && device.gpu.has_tensor_cores();
    const CatalogRule& rule = kCatalog.get_rule(device, {uses_tensor_cores});
    TimedKernel timed;
    if (uses_tensor_cores) {
        timed = kTensorGemm.time_fastest_kernel("winograd_hgemm", gemm, rule.kernels, 1, type, device);
    } else if (!is_skinny(gemm)) {
        timed = kNonfusedGemm.time_fastest_kernel("winograd_sgemm", gemm, rule.kernels, 1, DataType::fp32, device);
    } else {
        const double launches = rule.get<bool>(0) ? gemm.batch : 1;
        gemm.batch /= launches;
        gemm.dram = {gemm.dram.read_bytes / launches, gemm.dram.write_bytes / launches};
        timed =
            kNonfusedSkinnyGemm.time_fastest_kernel("winograd_sgemm", gemm, rule.kernels, 1, DataType::fp32, device);
        timed.kernel.launches = launches;
    }
    plan.add(timed.kernel, timed.time);
}

}  // namespace

SupportResult check_winograd_nonfused_support(const ConvProblem& problem) {
    const double filter_size = problem.window.height.filter;
    if ((filter_size != 3 && filter_size != 5) || problem.window.width.filter != filter_size)
        return std::unexpected("needs a 3x3 or 5x5 filter");
    if (problem.is_strided()) return std::unexpected("needs a stride of 1");
    return check_transform_support(problem);
}

void plan_winograd_nonfused(const ConvProblem& problem, const Device& device, Plan& plan) {
    const WinogradVariant& variant = problem.window.height.filter == 3 ? kVariant3x3 : kVariant5x5;
    PassTensors tensors = get_pass_tensors(problem);
    const PlaneStack& tiled = problem.pass == Pass::backward_filter ? tensors.second : tensors.result;
    const double tiles = round_up(problem.batch, get_images_per_block(problem)) *
                         ceil_div(tiled.height, variant.tile_pixels) * ceil_div(tiled.width, variant.tile_pixels);
    tensors.first.height = tiled.height;
    tensors.first.width = tiled.width;

    const double element_bytes = get_element_bytes(problem.type);
    Gemm gemm = make_transform_domain_gemm(problem, variant.points, tiles, element_bytes);
    const double operand_bytes = gemm.batch * gemm.k * (gemm.m + gemm.n) * element_bytes;
    const double result_bytes = gemm.batch * gemm.m * gemm.n * element_bytes;
    plan.workspace_bytes = operand_bytes + result_bytes;
    const WorkspaceTraffic workspace(problem, plan.workspace_bytes, device);
    gemm.dram = workspace.compute_traffic(operand_bytes, result_bytes);

    add_winograd_transform(plan, tensors.first, false, variant, problem, workspace, device);
    add_winograd_transform(plan, tensors.second, false, variant, problem, workspace, device);
    add_gemm(plan, gemm, problem.type, device);
    add_winograd_transform(plan, tensors.result, true, variant, problem, workspace, device);
}

}  // namespace layersim
