#pragma once

#include "models/convolution/problem.hpp"
#include "models/plan.hpp"

namespace layersim {

/// The time that one launch adds when launches on other CUDA streams use the SMs that it leaves idle.
double compute_overlapped_us(const TimedKernel& timed, double stream_count, const Gpu& gpu);

/// Completes an algorithm's plans with the groups and the epilogue, and passes them to the `PlanSelector`.
class ConvCandidates {
public:
    ConvCandidates(const Operator& op, const ConvProblem& problem, const Device& device, PlanSelector& selector)
        : op_(op), problem_(problem), device_(device), chooser_(selector) {}

    /// `build_plan(plan)` appends kernels that cover `groups` groups: one or all of them. The library repeats those
    /// kernels for the remaining groups, on two streams with a workspace each where `is_double_buffered`.
    template <class BuildPlan>
    void add(double groups, const BuildPlan& build_plan, bool is_double_buffered = false) {
        chooser_.add_candidate([&](Plan& plan) {
            build_plan(plan);

            if (groups < problem_.groups) repeat_for_groups(plan, is_double_buffered);
            if (op_.epilogue != Epilogue{}) add_epilogue(plan);
        });
    }

    /// Like `add`, but skips `build_plan` where an earlier candidate is faster than `lower_bound_us`.
    template <class BuildPlan>
    void add_unless_pruned(double lower_bound_us, double groups, const BuildPlan& build_plan) {
        if (lower_bound_us < chooser_.pruning_threshold_us()) {
            add(groups, build_plan);
        } else {
            chooser_.prune_candidate();
        }
    }

private:
    void repeat_for_groups(Plan& plan, bool is_double_buffered) const;
    void add_epilogue(Plan& plan) const;

    const Operator& op_;
    const ConvProblem& problem_;
    const Device& device_;
    PlanSelector& chooser_;
};

}  // namespace layersim
