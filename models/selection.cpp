#include "models/selection.hpp"

#include <algorithm>

#include "models/attention/attention.hpp"
#include "models/collective/collective.hpp"
#include "models/convolution/convolution.hpp"
#include "models/cpu/cpu.hpp"
#include "models/gemm/matmul.hpp"
#include "models/memory_bound/memory_bound.hpp"

namespace layersim {

void enumerate_plans(const Operator& op, const Device& device, PlanSelector& selector) {
    if (device.gpu.vendor == Vendor::cpu) {
        add_cpu_candidates(op, device, selector);
    } else {
        std::visit([&](const auto& descriptor) { add_candidates(descriptor, op, device, selector); }, op.descriptor);
    }
}

Plan select_plan(const Operator& op, const Device& device) {
    PlanSelector selector;
    enumerate_plans(op, device, selector);
    return selector.best();
}

std::vector<Plan> list_plans_by_algorithm(const Operator& op, const Device& device) {
    Operator unforced = op;
    if (auto* conv = std::get_if<Convolution>(&unforced.descriptor)) conv->algorithm = ConvAlgorithm::fastest;
    std::vector<Plan> candidates;
    PlanSelector selector(candidates);
    enumerate_plans(unforced, device, selector);

    const auto get_rank = [](const Plan& plan) { return std::pair(plan.unsupported_reason.has_value(), plan.time_us); };
    std::ranges::stable_sort(candidates, {}, get_rank);
    std::vector<Plan> best;
    for (const Plan& candidate : candidates) {
        const auto has_same_algorithm = [&](const Plan& listed) {
            return listed.selection.algorithm == candidate.selection.algorithm;
        };
        if (std::ranges::none_of(best, has_same_algorithm)) best.push_back(candidate);
    }
    return best;
}

}  // namespace layersim
