#include "sim/walk/operator_time_cache.hpp"

#include "models/selection.hpp"
#include "sim/support/error.hpp"

namespace layersim {
namespace {

OperatorTime compute_operator_time(const Operator& op, const Device& device) {
    PlanSelector selector;
    enumerate_plans(op, device, selector);
    const Plan& plan = selector.best();
    if (!plan.unsupported_reason) {
        OperatorTime time{.launch = make_launch_time(plan), .workspace_bytes = plan.workspace_bytes};
        time.launch.saturated_us = compute_saturated_us(plan, device.gpu);
        return time;
    }

    const Operator unforced = clear_forced_algorithm(op);
    if (unforced == op) throw InputError("no kernel supports the operator: {}", *plan.unsupported_reason);
    OperatorTime time = compute_operator_time(unforced, device);
    time.unsupported_reason = plan.unsupported_reason;
    return time;
}

}  // namespace

Operator clear_forced_algorithm(Operator op) {
    if (auto* conv = std::get_if<Convolution>(&op.descriptor)) conv->algorithm = ConvAlgorithm::framework;
    return op;
}

void OperatorTimeCache::clear() {
    times_.reset();
    arena_.release();
    times_.emplace(kMaxEntries, &arena_);
}

void OperatorTimeCache::set_device(const std::shared_ptr<const Device>& device) {
    if (device == device_) return;
    device_ = device;
    clear();
}

const OperatorTime& OperatorTimeCache::get_time(const Operator& op) {
    if (times_->size() == kMaxEntries) clear();
    const auto [entry, is_new] = times_->try_emplace(op);
    try {
        if (is_new) entry->second = compute_operator_time(op, *device_);
    } catch (...) {
        times_->erase(entry);
        throw;
    }
    return entry->second;
}

}  // namespace layersim
