#include "models/convolution/heuristic.hpp"

#include "models/convolution/direct.hpp"

// cuDNN 7 has a decision tree for each architecture. These functions follow the main branches in its recorded results.
// Where the results vary from shape to shape, they return several algorithms.

namespace layersim {
namespace {

using enum ConvAlgorithm;

/// Up to this many channels, Winograd's transforms may cost more than they save.
constexpr double kMaxNonWinogradChannels = 16;
constexpr double kImageChannels = 3;
/// The maximum output widths for an FFT of 16 points and for one of 32.
constexpr double kMaxFft16Width = 8;
constexpr double kMaxFft32Width = 16;

bool has_plain_filter(const ConvProblem& problem, double filter_size) {
    const Window& window = problem.window;
    return window.height.filter == filter_size && window.width.filter == filter_size && !problem.is_strided() &&
           !problem.is_dilated() && !problem.is_volumetric();
}

/// The trees before Volta test the whole layer's channels, whatever its groups.
bool amortizes_winograd(const ConvProblem& problem) {
    return problem.channels * problem.groups > kMaxNonWinogradChannels;
}

AlgorithmList evaluate_kepler_tree(const ConvProblem& problem) {
    constexpr double kMinFftBatch = 16;
    if (problem.is_depthwise()) return {implicit_gemm};
    const bool is_winograd_shape = has_plain_filter(problem, 3) && amortizes_winograd(problem);
    if (is_winograd_shape && problem.batch == 1) return {winograd, implicit_precomp_gemm};
    if ((is_winograd_shape && problem.batch >= kMinFftBatch) || has_plain_filter(problem, 5)) {
        return {implicit_precomp_gemm, gemm, fft, fft_tiling};
    }
    return {implicit_precomp_gemm, gemm};
}

AlgorithmList evaluate_maxwell_tree(const ConvProblem& problem) {
    if (has_plain_filter(problem, 3) && amortizes_winograd(problem)) return {winograd};
    if (problem.is_pointwise() || problem.is_depthwise()) return {implicit_precomp_gemm};
    if (has_plain_filter(problem, 5)) return {implicit_precomp_gemm, gemm, fft_tiling};
    return {implicit_precomp_gemm, gemm};
}

/// Whether the tuned kernels' default tile would leave a third or more of the SMs without a block.
bool underfills_tuned_tiles(const ConvProblem& problem, const Gpu& gpu) {
    constexpr Tile kDefaultTile{.m = 128, .n = 64};
    return 3 * ceil_div(problem.output_positions(), kDefaultTile.m) * ceil_div(problem.filters, kDefaultTile.n) <=
           2 * gpu.sm_count;
}

AlgorithmList evaluate_volta_tree(const ConvProblem& problem, const Gpu& gpu) {
    constexpr double kMaxFftPlanes = 64;
    constexpr double kMinTiledFftBatch = 8;
    if (has_direct_kernel(problem)) return {implicit_gemm};
    const double output_width = problem.window.width.output;
    const bool prefers_fft = problem.library.decision_tree == DecisionTree::volta;
    if (has_plain_filter(problem, 3) && problem.channels > kImageChannels) {
        if (prefers_fft && output_width <= kMaxFft16Width && problem.batch * problem.filters <= kMaxFftPlanes)
            return {fft};
        if (problem.channels > kMaxNonWinogradChannels) return {winograd};
        return {winograd, implicit_precomp_gemm};
    }
    if (has_plain_filter(problem, 5)) {
        if (prefers_fft && output_width <= kMaxFft32Width) return {fft};
        if (output_width > kMaxFft32Width && problem.batch >= kMinTiledFftBatch)
            return {implicit_precomp_gemm, fft_tiling};
    }
    if (problem.is_pointwise() && underfills_tuned_tiles(problem, gpu)) return {implicit_gemm};
    return {implicit_precomp_gemm, implicit_gemm};
}

}  // namespace

AlgorithmList select_heuristic_algorithms(const ConvProblem& problem, const Gpu& gpu) {
    const DecisionTree tree = problem.library.decision_tree;
    // No measurement records the trees' results for other passes and types.
    if (tree == DecisionTree::none || problem.pass != Pass::forward || problem.type != DataType::fp32) {
        return {winograd, winograd_nonfused, implicit_precomp_gemm, implicit_gemm};
    }
    if (tree == DecisionTree::kepler) return evaluate_kepler_tree(problem);
    return tree == DecisionTree::maxwell ? evaluate_maxwell_tree(problem) : evaluate_volta_tree(problem, gpu);
}

AlgorithmList select_algorithms_without_small_fft(const ConvProblem& problem, const Gpu& gpu) {
    const AlgorithmList algorithms = select_heuristic_algorithms(problem, gpu);
    return algorithms[0] == fft && has_plain_filter(problem, 3) ? AlgorithmList{winograd_nonfused} : algorithms;
}

}  // namespace layersim
