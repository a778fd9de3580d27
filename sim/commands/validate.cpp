#include <utility>

#include "calibration/coefficients/calibration_file.hpp"
#include "sim/commands/profile_commands.hpp"
#include "sim/report/views/validate_view.hpp"

namespace layersim {

Report run_validate_command(const ProfileOptions& options) {
    std::optional<Calibration> calibration;
    Scenario scenario = options.scenario;
    if (!scenario.calibration.empty()) calibration = load_calibration(std::exchange(scenario.calibration, ""));
    const std::vector<Measurement> measurements = measure_files(options.profiles, scenario, options.progress);
    return make_validate_report(
        validate_measurements(measurements, calibration ? &*calibration : nullptr, options.progress), measurements);
}

}  // namespace layersim
