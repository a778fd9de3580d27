#include "calibration/coefficients/calibration_file.hpp"
#include "hardware/gpu_file.hpp"
#include "tests/fuzz/fuzz.hpp"

void layersim::fuzz_input(std::string_view input) {
    static const Gpu kGpu = load_gpu("t4");
    const Calibration calibration = parse_calibration(input, "fuzz.toml");
    format_calibration(calibration);
    exercise_device(make_fitted_device(kGpu, find_software_stack("pytorch"), &calibration));
}
