#pragma once

#include "models/convolution/problem.hpp"
#include "models/plan.hpp"

namespace layersim {

/// The transposes before and after a tensor-core kernel, which needs NHWC with aligned channels. They do not depend on
/// the tile, so they are timed once.
class LayoutConversions {
public:
    /// No conversions.
    LayoutConversions() = default;
    /// The conversions for one launch that covers `groups` groups.
    LayoutConversions(const ConvProblem& problem, double groups, const Device& device);

    void add_before(Plan& plan) const;
    void add_after(Plan& plan) const;
    [[nodiscard]] double time_us() const { return time_us_; }

private:
    StaticVector<TimedKernel, 2> before_;
    StaticVector<TimedKernel, 1> after_;
    double workspace_bytes_ = 0;
    double time_us_ = 0;
};

}  // namespace layersim
