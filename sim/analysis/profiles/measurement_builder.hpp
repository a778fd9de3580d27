#pragma once

#include <memory>
#include <span>
#include <vector>

#include "sim/analysis/profiles/measurement.hpp"

// The three ways in which a profile's rows get their operators. `measure_profile` chooses among them.

namespace layersim {

/// Collects the rows of one profile on one device.
class MeasurementBuilder {
public:
    /// The scenario has its GPU and framework resolved.
    MeasurementBuilder(const Profile& profile, const Gpu& gpu, const Scenario& scenario);

    [[nodiscard]] const Profile& profile() const { return profile_; }
    [[nodiscard]] bool uses_host_times() const { return uses_host_times_; }

    /// The kernels' names determine each convolution's algorithm and whether fp32 ran as TF32.
    MatchedRow& add(const ProfileRow& row, std::vector<OpLaunch> calls,
                    std::span<const MeasuredKernel* const> kernels = {});
    void add_unmatched(const ProfileRow& row, std::string reason);
    /// Joins the matched rows into `result.whole_step`.
    void add_step_total(Timing timing, double measured_us);

    Measurement result;

private:
    [[nodiscard]] double get_measured_us(const ProfileRow& row) const;

    const Profile& profile_;
    Device device_;
    std::shared_ptr<const Gpu> gpu_;
    bool uses_host_times_;
    double elapsed_us_ = 0;  ///< Of the rows so far.
};

/// Rows that carry their own operators.
void add_described_rows(MeasurementBuilder& builder);

/// Rows matched to the layers of the scenario's network.
void add_network_rows(MeasurementBuilder& builder, Scenario scenario);

/// The operators of a trace, replayed as a network.
void add_trace_rows(MeasurementBuilder& builder, Scenario scenario);

}  // namespace layersim
