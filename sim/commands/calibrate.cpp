#include "calibration/coefficients/calibration_file.hpp"
#include "sim/commands/profile_commands.hpp"
#include "sim/report/views/calibrate_view.hpp"
#include "sim/support/error.hpp"
#include "sim/support/files.hpp"

namespace layersim {

Report run_calibrate_command(const ProfileOptions& options, const std::string& output_path) {
    if (!options.scenario.calibration.empty()) {
        throw UsageError(
            "a calibration starts from the built-in coefficients; leave --calibration out, and name all the profiles "
            "at once");
    }
    for (const std::string& profile_path : options.profiles) {
        if (!is_same_file(output_path, profile_path)) continue;
        throw UsageError("-o {} would overwrite the profile; name another file, such as mine.toml", output_path);
    }
    const MeasurementFiles files = read_measured_files(options.profiles, options.scenario, options.progress);
    const std::vector<Measurement> measurements = measure_files(files, options.scenario);
    CalibrationResult result = calibrate_measurements(files, options.scenario, measurements, options.progress);
    if (!output_path.empty()) write_atomically(output_path, format_calibration(result.calibration));
    return make_calibrate_report(std::move(result), measurements, output_path);
}

}  // namespace layersim
