#include "models/plan.hpp"

#include <algorithm>

namespace layersim {

PlanTotals compute_plan_totals(const Plan& plan) {
    PlanTotals sum;
    std::array<double, static_cast<std::size_t>(Limiter::launch) + 1> limited_us{};
    for (const auto& [kernel, time] : plan.kernels) {
        const double time_us = kernel.launches * time.time_us;
        sum.executed_flops += kernel.launches * kernel.flops;
        sum.dram.read_bytes += kernel.launches * kernel.dram.read_bytes;
        sum.dram.write_bytes += kernel.launches * kernel.dram.write_bytes;
        sum.occupancy += time.achieved_occupancy * time_us / plan.time_us;
        limited_us[static_cast<std::size_t>(time.limiter())] += time_us;
    }
    if (!plan.kernels.empty()) {
        sum.limiter = static_cast<Limiter>(std::ranges::max_element(limited_us) - limited_us.begin());
    }
    return sum;
}

void PlanSelector::reject_algorithm(std::string_view reason) {
    start_candidate().unsupported_reason = reason;
    evaluate_candidate();
}

Plan& PlanSelector::start_candidate() {
    // Default-initialized, so that the unused kernel slots are not cleared for every candidate.
    Plan& candidate = *new (&plans_[1 - best_]) Plan;
    candidate.selection = next_;
    return candidate;
}

void PlanSelector::evaluate_candidate() {
    Plan& candidate = plans_[1 - best_];
    if (candidate.workspace_bytes > workspace_limit_bytes_)
        candidate.unsupported_reason = "needs more workspace than the limit";
    if (candidate.unsupported_reason) candidate.kernels.clear();
    if (log_ != nullptr) log_->push_back(candidate);

    const double time_us = candidate.unsupported_reason ? kInfinity : candidate.time_us;
    if (has_plan() && time_us >= best_us_) return;
    best_us_ = time_us;
    best_ = 1 - best_;
}

}  // namespace layersim
