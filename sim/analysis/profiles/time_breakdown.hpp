#pragma once

#include <optional>
#include <string>
#include <vector>

#include "calibration/profiles/profile.hpp"
#include "hardware/gpu.hpp"

// The time breakdown of a measured step. No model is involved.

namespace layersim {

/// One layer, or the layers or kernels that share a type or name.
struct TimeBreakdown {
    std::string name;
    std::string type;
    bool backward = false;
    AxisSizes input_shape;
    std::optional<double> count;  ///< Layers of a type, or launches.
    std::optional<double> gpu_us;
    std::optional<double> host_us;
    std::optional<double> time_fraction;  ///< Of the kernel time, or of the host's where there is none.
    Counters counters;
    std::optional<bool> memory_bound;

    [[nodiscard]] std::optional<double> time_us() const { return gpu_us ? gpu_us : host_us; }
    [[nodiscard]] std::optional<double> flops_per_second() const;
};

struct ProfileAnalysis {
    TimeBreakdown total;  ///< Its count is that of the kernel launches.
    std::optional<double> transfer_us;
    std::vector<TimeBreakdown> layers;
    std::vector<TimeBreakdown> types;    ///< The longest first.
    std::vector<TimeBreakdown> kernels;  ///< By name, the longest first.
};

/// `memory_bound` comes from the counters and the ridge point, where there is one.
ProfileAnalysis analyze_profile(const Profile& profile, std::optional<double> ridge_flops_per_byte);

/// A kernel's name for a reader: demangled, and without its return type, namespaces and parameters.
std::string shorten_kernel_name(const std::string& name);

}  // namespace layersim
