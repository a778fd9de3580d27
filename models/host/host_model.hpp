#pragma once

#include "models/host/launch.hpp"

namespace layersim {

/// The CPU time that a framework spends to dispatch and launch the operators of one step.
class HostModel {
public:
    HostModel(const Device& device, const StepContext& context);

    /// Before the first launch: a serving engine's scheduling and sampling, and the launch of a CUDA graph.
    [[nodiscard]] double step_overhead_us() const { return step_overhead_us_; }
    /// Between two kernel launches of one operator.
    [[nodiscard]] double kernel_launch_us() const { return kernel_launch_us_; }
    /// For one execution of the operator, its kernel launches included.
    [[nodiscard]] double compute_launch_us(const OpLaunch& launch, const LaunchTime& time) const;

private:
    bool cuda_graph_;
    double host_speed_ = 1;
    double step_overhead_us_ = 0;
    double dispatch_us_ = 0;
    double library_dispatch_us_ = 0;
    double kernel_launch_us_ = 0;
};

}  // namespace layersim
