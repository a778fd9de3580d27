#include "sim/analysis/profiles/validation.hpp"

#include <algorithm>

#include "calibration/measurements/measured_device.hpp"
#include "sim/support/files.hpp"
#include "sim/support/format.hpp"

namespace layersim {
namespace {

void add_calibration_notes(const Calibration& calibration, std::span<const Measurement> measurements,
                           std::vector<std::string>& notes) {
    const Sample& first = measurements.front().rows.front().sample;
    notes.push_back(describe_applied_scopes(calibration, make_unfitted_sample_device(first)));
    for (const Measurement& measurement : measurements) {
        const std::string name = get_file_name(measurement.path);
        if (!std::ranges::contains(calibration.sources, name)) continue;
        notes.push_back(format_text(
            "The calibration was fitted on {}, so these are training errors; its mean error on held-out rows is "
            "{:.1f}%.",
            name, calibration.cross_validated_error_pct));
    }
}

}  // namespace

Validation validate_measurements(std::span<const Measurement> measurements, const Calibration* calibration,
                                 const Progress& progress) {
    Validation validation;
    for (const Measurement& measurement : measurements) {
        if (!measurement.unsupported_reason) continue;
        validation.notes.push_back(format_text("{} does not measure this device: {}.", get_file_name(measurement.path),
                                               *measurement.unsupported_reason));
    }
    if (calibration == nullptr && measurements.front().rows.front().sample.gpu->id == "unknown") {
        validation.notes.emplace_back(
            "An unknown device has no built-in times, so each row is predicted by a fit to the other shapes.");
        const UserFit fit = fit_measurements(measurements, progress);
        validation.rows = compare_with_predictions(measurements, fit.held_out_shape_us);
        return validation;
    }
    if (calibration != nullptr) add_calibration_notes(*calibration, measurements, validation.notes);
    validation.rows = compare_with_predictions(measurements, calibration);
    return validation;
}

}  // namespace layersim
