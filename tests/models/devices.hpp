#pragma once

#include <string>
#include <string_view>

#include "calibration/measurements/measured_device.hpp"
#include "hardware/gpu_file.hpp"
#include "models/selection.hpp"

namespace layersim {

inline Device make_device(const std::string& gpu, std::string_view framework = "pytorch") {
    return make_benchmark_device(load_gpu(gpu), find_software_stack(framework));
}

inline double predict_us(const Operator& op, const Device& device) { return select_plan(op, device).time_us; }

}  // namespace layersim
