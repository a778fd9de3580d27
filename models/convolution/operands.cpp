#include "models/convolution/operands.hpp"

#include <algorithm>

#include "models/cache.hpp"

namespace layersim {
namespace {

double get_covered_fraction(const WindowAxis& axis) { return std::min(1.0, axis.output * axis.filter / axis.input); }

/// A stride larger than the filter skips input. In NCHW the skipped columns are in sectors that are read anyway.
double get_read_fraction(const ConvProblem& problem) {
    const Window& window = problem.window;
    return get_covered_fraction(window.depth) * get_covered_fraction(window.height) *
           (problem.layout == Layout::nhwc ? get_covered_fraction(window.width) : 1);
}

}  // namespace

OpCost compute_operand_cost(const ConvProblem& problem, double groups) {
    const double input_bytes = groups * problem.input_bytes();
    const double output_bytes = groups * problem.output_bytes();
    const double filter_bytes = groups * problem.filter_bytes();
    const double flops = groups * problem.flops();
    if (problem.pass == Pass::backward_data) {
        return {.flops = flops, .input_bytes = output_bytes, .weight_bytes = filter_bytes, .output_bytes = input_bytes};
    }
    const double read_bytes = problem.is_strided() ? input_bytes * get_read_fraction(problem) : input_bytes;
    if (problem.pass == Pass::backward_filter) {
        return {.flops = flops, .input_bytes = read_bytes + output_bytes, .output_bytes = filter_bytes};
    }
    return {.flops = flops, .input_bytes = read_bytes, .weight_bytes = filter_bytes, .output_bytes = output_bytes};
}

Gemm make_implicit_gemm(const ConvProblem& problem, double groups, const Device& device) {
    Gemm gemm{.batch = groups,
              .m = problem.output_positions(),
              .n = problem.filters,
              .k = problem.patch_size(),
              .a_element_bytes = get_element_bytes(problem.type),
              .b_element_bytes = get_element_bytes(problem.type),
              .dram = compute_dram_traffic(compute_operand_cost(problem, groups), problem.cache, device)};
    if (problem.pass == Pass::backward_data) {
        gemm.m = problem.batch * problem.window.input_pixels();
        gemm.n = problem.channels;
        gemm.k = problem.filters * problem.window.filter_taps();
    } else if (problem.pass == Pass::backward_filter) {
        std::swap(gemm.m, gemm.k);
    }
    return gemm;
}

}  // namespace layersim
