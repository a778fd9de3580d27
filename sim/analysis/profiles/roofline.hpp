#pragma once

#include <optional>
#include <string>
#include <vector>

#include "calibration/profiles/profile.hpp"
#include "sim/scenario/scenario.hpp"

namespace layersim {

struct Roofline {
    std::string gpu;
    double flops_per_second = 0;
    double bytes_per_second = 0;

    /// In FLOP/byte.
    [[nodiscard]] double compute_ridge_point() const { return flops_per_second / bytes_per_second; }
};

/// The roofline of the profile's GPU in the scenario's type. Empty for a profile without counters or a known GPU.
/// Appends to `notes` where the GPU is assumed or missing.
std::optional<Roofline> select_roofline(const Profile& profile, const Scenario& scenario,
                                        std::vector<std::string>& notes);

}  // namespace layersim
