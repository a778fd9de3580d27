#pragma once

#include <vector>

#include "hardware/cluster.hpp"
#include "hardware/gpu.hpp"
#include "hardware/host.hpp"
#include "models/coefficient.hpp"
#include "models/software_stack.hpp"

namespace layersim {

/// How a benchmark or profiler changes the kernels that it times. `calibration/measurements/` defines these
/// coefficients and sets the pointers, which are null in every prediction of a network.
struct TimerTerms {
    const Coefficient* power_burst_us = nullptr;
    const Coefficient* weight_copies = nullptr;  ///< The three copy counts are set together.
    const Coefficient* input_copies = nullptr;
    const Coefficient* output_copies = nullptr;
    const Coefficient* memory_bound_fixed_us = nullptr;
};

/// The hardware and software that run an operator, with the value of every coefficient on them.
struct Device {
    Gpu gpu;
    Host host;
    Cluster cluster;
    const SoftwareStack* software = nullptr;
    std::vector<double> values;
    TimerTerms timer;
    /// Where set, every read is recorded here, so that the fit differentiates only what an operator depends on.
    std::vector<std::size_t>* reads = nullptr;

    double operator[](const Coefficient& coefficient) const {
        if (reads != nullptr) [[unlikely]] {
            record_read(coefficient);
        }
        return values[coefficient.index()];
    }

private:
    void record_read(const Coefficient& coefficient) const;
};

/// The GPU with the reference host and its default cluster, and every coefficient at its prior.
/// `calibration/calibration.hpp` gives the fitted ones.
Device make_unfitted_device(Gpu gpu, const SoftwareStack& software);

}  // namespace layersim
