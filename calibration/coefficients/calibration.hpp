#pragma once

#include <string>
#include <vector>

#include "calibration/coefficients/scopes.hpp"

namespace layersim {

/// What `sim calibrate` writes: factors on top of the built-in coefficients, and what they were fitted on.
struct Calibration {
    std::vector<std::string> sources;
    std::vector<std::string> gpus;  ///< Ids.
    std::string framework;          ///< The release that was measured.
    std::size_t row_count = 0;
    double cross_validated_error_pct = 0;
    ScopeFactors factors;
    /// Release 0.1.0 fitted a user's factors on top of the clock of a built-in benchmark machine.
    bool is_relative_to_benchmark_machine = false;

    [[nodiscard]] bool has_measured(const Gpu& gpu) const;
};

/// Applies the built-in factors to an unfitted device, then those of `calibration`, which may be null.
void apply_fitted_factors(SetupKind kind, const Calibration* calibration, Device& device);

/// Applies what a user's factors multiply: the coefficients of a prediction, and the built-in timer terms. The user's
/// machine replaces the one that recorded the built-in benchmarks, so that what is fitted reaches predictions whole.
void apply_user_base_factors(Device& device);

/// The device that predicts networks: it has no timer terms.
Device make_fitted_device(Gpu gpu, const SoftwareStack& software, const Calibration* calibration = nullptr);

/// The release that the calibration makes the default on `gpu`, or null. It must have measured that GPU, and either
/// host overheads or another framework than `default_framework`: a trace does not tell its exact version.
const SoftwareStack* find_calibrated_software(const Calibration& calibration, const Gpu& gpu,
                                              std::string_view default_framework);

/// Says which scopes of the calibration apply to the device, and whether it selected the device's framework.
std::string describe_applied_scopes(const Calibration& calibration, const Device& device,
                                    bool has_selected_framework = false);

}  // namespace layersim
