#pragma once

#include "calibration/coefficients/calibration.hpp"
#include "calibration/measurements/sample.hpp"

// The device as a measurement sees it. The wall time of a whole network is what a prediction means, so it gets the
// predicting device. Operator tables and profiles also get their timer's terms and their machine's factors.

namespace layersim {

SetupKind get_setup_kind(const Sample& sample);

/// Every coefficient is at its prior.
Device make_unfitted_sample_device(const Sample& sample);
Device make_sample_device(const Sample& sample, const Calibration* calibration = nullptr);
/// The device that a user's fit starts from: see `apply_user_base_factors`.
Device make_user_base_device(const Sample& sample);

/// The device of an operator table or a profile.
Device make_benchmark_device(Gpu gpu, const SoftwareStack& software, const Calibration* calibration = nullptr);

}  // namespace layersim
