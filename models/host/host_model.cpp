#include "models/host/host_model.hpp"

namespace layersim {
namespace {

const Coefficient kDispatch("host.dispatch", "factor", 1, 0.1, 10, "Scales the framework's time for a plain operator",
                            kByFramework, CoefficientRole::host);
const Coefficient kLibraryDispatch("host.library_dispatch", "factor", 3, 0.5, 30,
                                   "Host time of a convolution or batch norm over that of a plain operator",
                                   kByFramework, CoefficientRole::host);
const Coefficient kLaunchUs("host.launch_us", "us", 4, 1, 30, "Host time to launch one kernel", kByFramework,
                            CoefficientRole::host);

Coefficient make_serving_cost(const char* name, double prior_us, std::string_view description) {
    constexpr double kMaxRatio = 100;
    return {
        name, "us", prior_us, prior_us / kMaxRatio, prior_us * kMaxRatio, description, kBySetup, CoefficientRole::host};
}

const Coefficient kServingStepUs =
    make_serving_cost("host.serving_step_us", 500, "Scheduling and sampling of one step");
const Coefficient kServingSequenceUs =
    make_serving_cost("host.serving_sequence_us", 20, "Scheduling and sampling, for each sequence in the step");
const Coefficient kServingTokenUs =
    make_serving_cost("host.serving_token_us", 0.02, "Scheduling, for each token in the KV cache");
const Coefficient kServingLogitUs = make_serving_cost("host.serving_logit_us", 1e-4, "Sampling, for each logit");

/// In PyTorch traces from H100 and MI300X hosts, a linear layer, a layer norm and an attention each take the host
/// about twice as long as an add.
constexpr double kCompoundDispatches = 2;

/// cuDNN needs descriptors and a plan for each call.
bool needs_descriptors(const Operator& op) {
    if (const auto* norm = std::get_if<Normalization>(&op.descriptor)) {
        return norm->kind <= Normalization::Kind::batch_training;
    }
    return op.is<Convolution>();
}

}  // namespace

HostModel::HostModel(const Device& device, const StepContext& context) : cuda_graph_(context.cuda_graph) {
    if (device.gpu.vendor == Vendor::cpu) return;  // The operators' times include all of the host's work.
    host_speed_ = device.host.speed;
    dispatch_us_ = device.software->dispatch_us * device[kDispatch] / host_speed_;
    library_dispatch_us_ = dispatch_us_ * device[kLibraryDispatch];
    const double launch_us = device[kLaunchUs] / host_speed_;
    if (context.sequences > 0) {
        step_overhead_us_ = device[kServingStepUs] + context.sequences * device[kServingSequenceUs] +
                            context.context_tokens * device[kServingTokenUs] + context.logits * device[kServingLogitUs];
        step_overhead_us_ /= host_speed_;
    }
    if (cuda_graph_) {
        step_overhead_us_ += launch_us;
    } else {
        kernel_launch_us_ = launch_us;
    }
}

double HostModel::compute_launch_us(const OpLaunch& launch, const LaunchTime& time) const {
    if (cuda_graph_) return 0;
    double library_us = 0;
    if (launch.dispatches > 0 && !launch.op.is<Elementwise>()) {
        library_us =
            (needs_descriptors(launch.op) ? library_dispatch_us_ : kCompoundDispatches * dispatch_us_) - dispatch_us_;
    }
    return launch.dispatches * dispatch_us_ + library_us + time.library_host_us / host_speed_ +
           time.launches * kernel_launch_us_;
}

}  // namespace layersim
