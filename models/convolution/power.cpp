#include "models/convolution/power.hpp"

#include <cmath>

#include "models/rates.hpp"

namespace layersim {
namespace {

// Zero operands, from padding and from ReLU, reduce the switching power.
const Coefficient kPowerFraction("conv.power_fraction", "fraction", 0.7, 0.2, 1,
                                 "Power of a convolution's multiply-adds over that of a matmul's",
                                 {.all = 0.2, .architecture = 0, .gpu = 0.05, .library = 0, .setup = 0.1});

}  // namespace

double compute_convolution_headroom(const Device& device, DataType type) {
    return compute_power_headroom(device, type) / std::sqrt(device[kPowerFraction]);
}

double compute_convolution_flops_per_us(const Device& device, DataType type) {
    return compute_unthrottled_matrix_flops_per_us(device, type) /
           compute_throttle_factor(compute_convolution_headroom(device, type), 1);
}

}  // namespace layersim
