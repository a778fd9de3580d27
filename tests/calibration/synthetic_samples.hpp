#pragma once

#include <cmath>
#include <random>

#include "calibration/coefficients/names.hpp"
#include "calibration/measurements/measured_device.hpp"
#include "hardware/gpu_file.hpp"

namespace layersim {

inline Device make_test_device(const std::string& gpu, std::string_view framework,
                               const Calibration* calibration = nullptr) {
    return make_benchmark_device(load_gpu(gpu), find_software_stack(framework), calibration);
}

inline std::size_t get_coefficient_index(std::string_view name) { return find_coefficient(name).value(); }

/// Additions of 1,000 to 100 million elements as `truth` runs them, with Gaussian relative noise.
inline std::vector<Sample> make_addition_samples(const Device& truth, Timing timing, int row_count,
                                                 double noise_std_dev = 0.01) {
    std::mt19937 random(7);
    std::uniform_real_distribution<double> exponent(3, 8);
    std::normal_distribution<double> noise;
    const auto gpu = std::make_shared<const Gpu>(truth.gpu);
    std::vector<Sample> samples;
    for (int row = 0; row < row_count; ++row) {
        const double elements = std::round(std::pow(10, exponent(random)));
        const Operator add{
            .descriptor = Elementwise{.elements = elements, .read_bytes = 8 * elements, .write_bytes = 4 * elements}};
        Sample& sample = samples.emplace_back(make_operator_sample(add, gpu, *truth.software, timing, 0));
        sample.measured_us = predict_sample_us(sample, truth) * (1 + noise_std_dev * noise(random));
    }
    return samples;
}

}  // namespace layersim
