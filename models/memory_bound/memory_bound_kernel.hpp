#pragma once

#include "models/cache.hpp"
#include "models/plan.hpp"

// Kernels of low arithmetic intensity. Apart from bandwidth, their time depends on the indexing instructions, on each
// thread's chain of dependent loads, and on the rate at which the GPU starts blocks.

namespace layersim {

/// One launch, and the work of each of its threads.
struct MemoryBoundKernel {
    std::string_view name;
    double launches = 1;
    double blocks = 1;
    Block block;
    double flops = 0;
    Traffic dram;
    double l2_bytes = 0;
    double thread_steps = 1;       ///< Iterations of the inner loop, including those of masked threads.
    double dependent_loads = 1;    ///< Loads whose latencies add up.
    double dram_inefficiency = 1;  ///< DRAM time relative to sequential access to the same bytes.
};

/// The coefficients of memory-bound kernels that share their code, named `NAME.step_instructions` and so on.
class MemoryBoundFamily {
public:
    struct Priors {
        double thread_instructions = 30;
        double step_instructions = 12;
        double block_cycles = 300;
        double load_latency_factor = 1;
        double dram_efficiency = 0.97;
        double non_overlap_factor = 0.7;
        PriorStdDev prior_std_dev{.architecture = 0.15, .gpu = 0.05, .framework = 0.15};
    };

    MemoryBoundFamily(std::string_view name, const Priors& priors);
    void add(Plan& plan, const MemoryBoundKernel& kernel, const Device& device) const;

private:
    Coefficient thread_instructions_;
    Coefficient step_instructions_;
    Coefficient block_cycles_;
    Coefficient load_latency_factor_;
    Coefficient dram_efficiency_;
    Coefficient non_overlap_factor_;
};

/// For a family that no operator table covers, whose priors come from PyTorch traces of a V100 and an H100.
constexpr PriorStdDev kTracedStdDev{.all = 0.3, .architecture = 0.1, .gpu = 0.05};

/// A kernel that reads and writes the operator's tensors once. The caller sets its grid.
MemoryBoundKernel make_single_pass_kernel(std::string_view name, const Operator& op, const Device& device);

/// Adds `passes` further reads of `bytes`, in which each block rereads its own slice soon after the first read.
void add_reread_traffic(MemoryBoundKernel& kernel, double bytes, double passes, const Device& device);

/// Divides the FLOPs and the bytes equally between several launches.
void split_into_launches(MemoryBoundKernel& kernel, double launches);

/// The smallest power of two that is at least `value`, clamped to [`min`, `max`].
int clamp_to_power_of_two(double value, int min, int max);

/// Adds the only candidate of an operator that has no choice of algorithm.
template <class BuildPlan>
void add_single_candidate(std::string_view algorithm, PlanSelector& selector, const BuildPlan& build_plan) {
    selector.begin_algorithm(algorithm);
    selector.add_candidate(build_plan);
}

}  // namespace layersim
