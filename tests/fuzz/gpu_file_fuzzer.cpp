#include "calibration/coefficients/calibration.hpp"
#include "hardware/gpu_file.hpp"
#include "tests/fuzz/fuzz.hpp"

void layersim::fuzz_input(std::string_view input) {
    const Gpu gpu = parse_gpu(input, "fuzz.toml");
    format_gpu_file(gpu);
    exercise_device(make_fitted_device(gpu, find_software_stack("pytorch")));
}
