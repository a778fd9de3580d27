#include "models/convolution/transform.hpp"

#include "models/convolution/power.hpp"

namespace layersim {

SupportResult check_transform_support(const ConvProblem& problem) {
    const bool is_fp32 = problem.type == DataType::fp32 || problem.type == DataType::tf32;
    if (!is_fp32 && problem.type != DataType::fp16) return std::unexpected("needs fp32 or fp16");
    if (problem.layout != Layout::nchw) return std::unexpected("needs the NCHW layout");
    if (problem.is_volumetric()) return std::unexpected("needs a convolution in one or two dimensions");
    if (problem.is_dilated()) return std::unexpected("needs a filter without dilation");
    return {};
}

PassTensors get_pass_tensors(const ConvProblem& problem) {
    const WindowAxis& height = problem.window.height;
    const WindowAxis& width = problem.window.width;
    const PlaneStack input{problem.batch * problem.channels, height.input, width.input};
    const PlaneStack filter{problem.channels * problem.filters, height.filter, width.filter, true};
    const PlaneStack output{problem.batch * problem.filters, height.output, width.output};
    if (problem.pass == Pass::backward_data) return {output, filter, input};
    if (problem.pass == Pass::backward_filter) return {input, output, filter};
    return {input, filter, output};
}

Gemm make_transform_domain_gemm(const ConvProblem& problem, double points, double tiles, double get_element_bytes) {
    Gemm gemm{points, tiles, problem.filters, problem.channels, get_element_bytes, get_element_bytes};
    if (problem.pass == Pass::backward_data) std::swap(gemm.n, gemm.k);
    if (problem.pass == Pass::backward_filter) std::swap(gemm.m, gemm.k);
    return gemm;
}

WorkspaceTraffic::WorkspaceTraffic(const ConvProblem& problem, double workspace_bytes, const Device& device)
    : element_bytes_(get_element_bytes(problem.type)),
      miss_ratio_(
          compute_reread_miss_ratio((workspace_bytes + problem.input_bytes() + problem.output_bytes()) / 2, device)),
      cache_(problem.cache) {}

Traffic WorkspaceTraffic::compute_traffic(double read_bytes, double write_bytes) const {
    return {read_bytes * miss_ratio_, write_bytes * miss_ratio_};
}

MemoryBoundKernel WorkspaceTraffic::make_transform_kernel(std::string_view name, const PlaneStack& planes,
                                                          double transformed_bytes, bool is_inverse) const {
    const double spatial_bytes = planes.elements() * element_bytes_;
    MemoryBoundKernel kernel{.name = name, .l2_bytes = spatial_bytes + transformed_bytes};
    kernel.dram = is_inverse ? compute_traffic(transformed_bytes, spatial_bytes)
                             : compute_traffic(spatial_bytes, transformed_bytes);
    const bool is_uncached = cache_ == CacheState::cold || (cache_ == CacheState::produced && planes.is_filter);
    if (is_uncached && !is_inverse) kernel.dram.read_bytes = spatial_bytes;
    return kernel;
}

BatchedGemmFamily::BatchedGemmFamily(std::string_view name, const Priors& priors)
    : kernel_(name, priors.kernel),
      block_steps_(std::string(name) + ".block_steps", "steps", priors.block_steps, 0.05, 100,
                   "A block's prologue and epilogue, in steps along k", priors.kernel.prior_std_dev),
      break_even_tile_size_(std::string(name) + ".break_even_tile_size", "elements", priors.break_even_tile_size, 0.1,
                            200, "Tile size at which fetching one operand takes as long as the arithmetic",
                            priors.kernel.prior_std_dev) {}

TimedKernel BatchedGemmFamily::time_fastest_kernel(std::string_view name, const Gemm& gemm,
                                                   std::span<const Tiling> tilings, double real_multiplies,
                                                   DataType type, const Device& device) const {
    KernelRates rates = kernel_.compute_rates(device, compute_convolution_flops_per_us(device, type));
    rates.block_steps = device[block_steps_];
    rates.block_us = rates.block_steps * rates.step_us;
    const double peak_flops_per_us = rates.flops_per_us;
    const double result_bytes = gemm.batch * gemm.m * gemm.n * gemm.a_element_bytes;

    TimedKernel best{.time = {.time_us = std::numeric_limits<double>::infinity()}};
    for (const Tiling& tiling : tilings) {
        Kernel kernel = make_tiled_kernel(name, gemm, tiling);
        kernel.flops *= real_multiplies;
        kernel.l2_bytes += result_bytes;
        const double fetches_per_output = 1.0 / tiling.tile.m + 1.0 / tiling.tile.n;
        rates.flops_per_us = peak_flops_per_us / (1 + device[break_even_tile_size_] * fetches_per_output);
        const KernelTime time = time_kernel(kernel, rates, device.gpu);
        if (time.time_us < best.time.time_us) best = {kernel, time};
    }
    return best;
}

}  // namespace layersim
