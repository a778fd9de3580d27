#pragma once

#include <limits>
#include <optional>
#include <vector>

#include "models/kernel.hpp"
#include "sim/support/static_vector.hpp"

namespace layersim {

struct TimedKernel {
    Kernel kernel;
    KernelTime time;
};

/// Which of an operator's candidates a plan is: the algorithm, and the index among that algorithm's candidates.
struct PlanSelection {
    std::string_view algorithm;
    int variant = 0;
};

/// One way to run an operator: its kernels in order.
struct Plan {
    static constexpr std::size_t kMaxKernels = 10;

    PlanSelection selection;
    double time_us = 0;  ///< The sum of kernel times.
    double launches = 0;
    double workspace_bytes = 0;
    double library_host_us = 0;  ///< The library's own host work, beyond the launches.
    /// Why no candidate supports the operator. The plan then has no kernels.
    std::optional<std::string_view> unsupported_reason;
    StaticVector<TimedKernel, kMaxKernels> kernels;

    void add(const Kernel& kernel, const KernelTime& time) {
        kernels.push_back({kernel, time});
        time_us += kernel.launches * time.time_us;
        launches += kernel.launches;
    }
    void add(const Kernel& kernel, const KernelRates& rates, const Gpu& gpu) {
        add(kernel, time_kernel(kernel, rates, gpu));
    }
};

/// A plan's kernels taken together.
struct PlanTotals {
    double executed_flops = 0;
    Traffic dram;
    double occupancy = 0;               ///< Weighted by time.
    Limiter limiter = Limiter::launch;  ///< The one that sets the most time.
};

PlanTotals compute_plan_totals(const Plan& plan);

/// Keeps the fastest of an operator's candidate plans.
/// The fit pins it to one selection while it differentiates, so an algorithm must add its candidates in the same order
/// whatever the coefficients are.
class PlanSelector {
public:
    PlanSelector() = default;
    explicit PlanSelector(const PlanSelection& pinned) : pinned_(pinned) {}
    /// Appends every candidate, supported or not, to `log`.
    explicit PlanSelector(std::vector<Plan>& log) : log_(&log) {}

    /// Starts an algorithm's candidates. False where they need not be added.
    bool begin_algorithm(std::string_view algorithm) {
        next_ = {algorithm, 0};
        return !pinned_ || pinned_->algorithm == algorithm;
    }

    /// Calls `fill_plan(plan)` to fill one candidate of the current algorithm, which may set its `unsupported_reason`
    /// instead.
    template <class FillPlan>
    void add_candidate(const FillPlan& fill_plan) {
        if (!pinned_ || pinned_->variant == next_.variant) {
            fill_plan(start_candidate());
            evaluate_candidate();
        }
        ++next_.variant;
    }

    /// Stands for a candidate that cannot be the fastest, so that later candidates keep their indices.
    void prune_candidate() {
        add_candidate([](Plan& plan) { plan.unsupported_reason = "cannot be the fastest"; });
    }

    /// Says why the current algorithm does not apply.
    void reject_algorithm(std::string_view reason);
    /// Rejects later candidates that need more.
    void set_workspace_limit(double limit_bytes) { workspace_limit_bytes_ = limit_bytes; }

    /// A candidate that is sure to take longer need not be added.
    [[nodiscard]] double pruning_threshold_us() const { return log_ != nullptr ? kInfinity : best_us_; }
    [[nodiscard]] bool has_plan() const { return best_us_ < kInfinity; }
    [[nodiscard]] const Plan& best() const { return plans_[best_]; }

private:
    static constexpr double kInfinity = std::numeric_limits<double>::infinity();

    Plan& start_candidate();
    void evaluate_candidate();

    std::array<Plan, 2> plans_;  ///< The best so far and the candidate, which swap roles instead of being copied.
    std::size_t best_ = 0;
    double best_us_ = kInfinity;
    double workspace_limit_bytes_ = kInfinity;
    PlanSelection next_;
    std::optional<PlanSelection> pinned_;
    std::vector<Plan>* log_ = nullptr;
};

}  // namespace layersim
