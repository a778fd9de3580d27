#pragma once

#include "models/kernel.hpp"

namespace layersim {

/// How the board's power limit acts on a matmul kernel.
class PowerLimit {
public:
    /// `flops` are those that switch the matrix units.
    PowerLimit(double flops, DataType type, CacheState cache, const Device& device);

    /// The factor by which the clock falls, for a kernel whose SMs need `sm_us` at the full clock.
    [[nodiscard]] double compute_slowdown(double sm_us) const;
    /// Slows the bounds that follow the SM clock, and recomputes the kernel's time.
    void apply(KernelTime& time, double non_overlap_factor) const;

private:
    double busy_us_;
    double headroom_;
    double idle_fraction_;
    double burst_us_ = 0;
};

}  // namespace layersim
