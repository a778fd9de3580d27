#include "models/convolution/convolution.hpp"

#include <algorithm>

#include "models/convolution/direct.hpp"
#include "models/convolution/explicit_gemm.hpp"
#include "models/convolution/fft.hpp"
#include "models/convolution/heuristic.hpp"
#include "models/convolution/implicit_gemm.hpp"
#include "models/convolution/precomputed.hpp"
#include "models/convolution/winograd.hpp"

namespace layersim {
namespace {

struct Algorithm {
    ConvAlgorithm id;
    SupportResult (*check_support)(const ConvProblem&);
    void (*add_candidates)(const ConvProblem&, const Device&, ConvCandidates&);
    /// Prunes the algorithm where another one already has a faster plan.
    double (*compute_lower_bound_us)(const ConvProblem&, const Device&);
};

double get_zero_bound_us(const ConvProblem& /*problem*/, const Device& /*device*/) { return 0; }

/// All multiply-adds on the CUDA cores, which process at most two 16-bit elements in one instruction.
double compute_simt_bound_us(const ConvProblem& problem, const Device& device) {
    const double vector_width = get_element_bytes(problem.type) < get_element_bytes(DataType::fp32) ? 2 : 1;
    return problem.groups * problem.flops() / (vector_width * get_peak_flops_per_us(device.gpu, DataType::fp32));
}

/// A transform divides the FLOPs by at most the number of filter taps, and multiplies in fp32.
double compute_transform_bound_us(const ConvProblem& problem, const Device& device) {
    const double min_flops = problem.groups * problem.flops() / problem.window.filter_taps();
    return min_flops / get_peak_flops_per_us(device.gpu, DataType::fp32);
}

/// Adds the only candidate of an algorithm that plans one group at a time.
template <void (*PlanGroup)(const ConvProblem&, const Device&, Plan&)>
void add_per_group(const ConvProblem& problem, const Device& device, ConvCandidates& candidates) {
    candidates.add(1, [&](Plan& plan) { PlanGroup(problem, device, plan); }, /*is_double_buffered=*/true);
}

/// The algorithm that is most often the fastest comes first, so that its time prunes the others.
constexpr auto kAlgorithms = std::to_array<Algorithm>({
    {ConvAlgorithm::implicit_precomp_gemm, check_precomputed_support, add_precomputed_candidates, get_zero_bound_us},
    {ConvAlgorithm::implicit_gemm, check_implicit_gemm_support, add_implicit_gemm_candidates, compute_simt_bound_us},
    {ConvAlgorithm::gemm, check_explicit_gemm_support, add_explicit_gemm_candidates, compute_simt_bound_us},
    {ConvAlgorithm::winograd, check_winograd_support, add_per_group<plan_winograd>, compute_transform_bound_us},
    {ConvAlgorithm::winograd_nonfused, check_winograd_nonfused_support, add_per_group<plan_winograd_nonfused>,
     get_zero_bound_us},
    {ConvAlgorithm::fft, check_fft_support, add_per_group<plan_fft>, compute_transform_bound_us},
    {ConvAlgorithm::fft_tiling, check_fft_tiling_support, add_per_group<plan_fft_tiling>, compute_transform_bound_us},
});

bool is_policy(ConvAlgorithm requested) { return requested <= ConvAlgorithm::fastest; }

AlgorithmList select_algorithms(ConvAlgorithm requested, const ConvProblem& problem, const Device& device) {
    if (requested == ConvAlgorithm::framework) {
        if (device.software->replaces_small_fft) return select_algorithms_without_small_fft(problem, device.gpu);
        requested = device.software->conv_policy;
    }
    if (requested <= ConvAlgorithm::heuristic) return select_heuristic_algorithms(problem, device.gpu);
    if (requested != ConvAlgorithm::fastest) return {requested};
    AlgorithmList all;
    for (const Algorithm& algorithm : kAlgorithms) all.push_back(algorithm.id);
    return all;
}

/// Without generated kernels, the caller must pad NHWC channels for the tensor cores. A tuning benchmark does so.
ConvProblem apply_caller_padding(ConvProblem problem, ConvAlgorithm requested, const Device& device) {
    const bool is_padded = requested == ConvAlgorithm::fastest && device.software->pads_conv_channels &&
                           !problem.library.has_generated_kernels && problem.layout == Layout::nhwc &&
                           problem.groups == 1 && uses_matrix_units(device.gpu, problem.type);
    if (is_padded) {
        problem.channels = pad_channels(problem.channels, problem.type);
        problem.filters = pad_channels(problem.filters, problem.type);
    }
    return problem;
}

}  // namespace

void add_candidates(const Convolution& conv, const Operator& op, const Device& device, PlanSelector& selector) {
    const ConvProblem problem = apply_caller_padding(make_group_problem(op, conv, device), conv.algorithm, device);
    ConvCandidates candidates(op, problem, device, selector);
    if (is_policy(conv.algorithm) && uses_native_depthwise(problem, device)) {
        if (selector.begin_algorithm("depthwise")) add_native_depthwise_candidates(problem, device, candidates);
        return;
    }
    if (conv.workspace_limit_bytes || is_policy(conv.algorithm)) {
        selector.set_workspace_limit(conv.workspace_limit_bytes.value_or(device.gpu.dram_bytes()));
    }

    const auto evaluate_algorithm = [&](ConvAlgorithm id) {
        if (!selector.begin_algorithm(get_name(id))) return;
        const auto* algorithm = std::ranges::find(kAlgorithms, id, &Algorithm::id);
        if (const SupportResult support = algorithm->check_support(problem); !support) {
            selector.reject_algorithm(support.error());
        } else if (algorithm->compute_lower_bound_us(problem, device) < selector.pruning_threshold_us()) {
            algorithm->add_candidates(problem, device, candidates);
        }
    };
    const AlgorithmList selected = select_algorithms(conv.algorithm, problem, device);
    std::ranges::for_each(selected, evaluate_algorithm);
    if (!is_policy(conv.algorithm)) return;
    // The library's fallbacks, for when every selected algorithm is unsupported or exceeds the workspace limit.
    for (const ConvAlgorithm id : {ConvAlgorithm::implicit_precomp_gemm, ConvAlgorithm::implicit_gemm}) {
        if (!selector.has_plan() && !std::ranges::contains(selected, id)) evaluate_algorithm(id);
    }
}

}  // namespace layersim
