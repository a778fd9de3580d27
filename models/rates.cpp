#include "models/rates.hpp"

#include <algorithm>
#include <cmath>

namespace layersim {
namespace {

constexpr PriorStdDev kClockStdDev{.all = 0.01, .architecture = 0.01, .gpu = 0.02, .library = 0, .setup = 0.03};
const Coefficient kClockFraction("gpu.clock_fraction", "fraction", 0.99, 0.3, 1,
                                 "Fraction of the boost clock held under light load", kClockStdDev);
constexpr PriorStdDev kDramStdDev{.all = 0.1, .architecture = 0.03, .gpu = 0.05, .library = 0};
const Coefficient kDramEfficiency("gpu.dram_efficiency", "fraction", 0.92, 0.5, 1,
                                  "Fraction of the peak DRAM bandwidth that sequential accesses reach", kDramStdDev);
constexpr PriorStdDev kEccStdDev{.all = 0.1, .architecture = 0.03, .gpu = 0, .library = 0};
const Coefficient kEccEfficiency("gpu.ecc_efficiency", "fraction", 0.89, 0.6, 1,
                                 "Fraction of that bandwidth left by inline ECC", kEccStdDev);
constexpr PriorStdDev kL2StdDev{.library = 0};
const Coefficient kL2BytesPerCycle("gpu.l2_bytes_per_sm_cycle", "bytes", 24, 4, 128, "L2 bandwidth of one SM",
                                   kL2StdDev);

constexpr PriorStdDev kIssueStdDev{.all = 0.05, .architecture = 0.05, .gpu = 0.05, .library = 0};
const Coefficient kGraphicsIssueEfficiency("gpu.graphics_issue_efficiency", "fraction", 0.7, 0.4, 1,
                                           "Fraction of issue slots left to an fp32 matmul's FMAs on GA10x and Ada",
                                           kIssueStdDev);
const Coefficient kComputeIssueEfficiency("gpu.compute_issue_efficiency", "fraction", 0.81, 0.4, 1,
                                          "The same on Hopper and the B200", kIssueStdDev);

constexpr PriorStdDev kPowerStdDev{.all = 0.1, .architecture = 0.02, .gpu = 0.05, .library = 0};
const Coefficient kSimtWatts("power.simt_watts", "W", 1.5, 0.3, 10, "Power of one 12 nm SM at 1 GHz in an fp32 matmul",
                             kPowerStdDev);
// Few GPUs show this limit, so one that departs from the rule must not move it for the others.
constexpr PriorStdDev kTensorPowerStdDev{.all = 0.015, .architecture = 0.015, .gpu = 0.15, .library = 0};
constexpr PriorStdDev kTensorWidthStdDev{.all = 0.04, .architecture = 0, .gpu = 0, .library = 0};
const Coefficient kTensorWatts("power.tensor_watts", "W", 1.68, 0.3, 10,
                               "The same on tensor cores of 1,024 fp16 FLOP/cycle", kTensorPowerStdDev);
const Coefficient kTensorWidthFactor("power.tensor_width_factor", "fraction", 0.5, 0.05, 1,
                                     "Power of each further 1,024 FLOP/cycle, over that of the first",
                                     kTensorWidthStdDev);

constexpr PriorStdDev kBoardStdDev{.all = 0.05, .architecture = 0, .gpu = 0, .library = 0};
const Coefficient kBoardWatts("power.board_watts", "W", 32, 2, 60,
                              "Power that memory and leakage take on a 12 nm board", kBoardStdDev);

constexpr double kReferenceMhz = 1000;
constexpr double kReferenceFlopsPerCycle = 1024;

/// Narrower types do more FLOPs on the same data paths. A type that is slower than its size allows drives only some of
/// them.
double compute_reference_sm_watts(const Device& device, DataType type) {
    const Gpu& gpu = device.gpu;
    if (type == DataType::fp32 || !uses_matrix_units(gpu, type)) return device[kSimtWatts] * gpu.features->simt_energy;
    const auto bytes_per_us = [&](DataType operand) {
        return get_peak_flops_per_us(gpu, operand) * get_element_bytes(operand);
    };
    const double width =
        compute_tensor_core_width(gpu) * std::min(1.0, bytes_per_us(type) / bytes_per_us(DataType::fp16));
    return device[kTensorWatts] * (1 + device[kTensorWidthFactor] * (width - 1)) * gpu.features->tensor_core_energy;
}

/// The fraction of the SIMT units' peak that an fp32 matmul can issue.
double get_issue_efficiency(const Device& device, DataType type) {
    constexpr double kGraphicsWarps = 48;
    const Gpu& gpu = device.gpu;
    if (uses_matrix_units(gpu, type)) return 1;
    if (gpu.features->is_fp32_issue_bound) {
        return device[gpu.max_warps_per_sm <= kGraphicsWarps ? kGraphicsIssueEfficiency : kComputeIssueEfficiency];
    }
    // Kepler has more fp32 units than its four schedulers can feed.
    constexpr double kMaxIssuedLanes = 128;
    return std::min(1.0, kMaxIssuedLanes / gpu.fp32_lanes_per_sm);
}

}  // namespace

double compute_tensor_core_width(const Gpu& gpu) {
    return get_peak_flops_per_us(gpu, DataType::fp16) / (gpu.sm_count * gpu.boost_mhz) / kReferenceFlopsPerCycle;
}

double get_clock_mhz(const Device& device) { return device.gpu.boost_mhz * device[kClockFraction]; }

double compute_unthrottled_matrix_flops_per_us(const Device& device, DataType type) {
    return get_peak_flops_per_us(device.gpu, type) * get_issue_efficiency(device, type) * get_clock_mhz(device) /
           device.gpu.boost_mhz;
}

// Voltage falls with the clock, so a board's power goes about as the square of the clock that it holds.
double compute_power_headroom(const Device& device, DataType type) {
    constexpr double kMinSmPowerFraction = 0.3;
    const Gpu& gpu = device.gpu;
    const double chip_watts =
        std::max(gpu.tdp_w - device[kBoardWatts] * gpu.features->simt_energy, kMinSmPowerFraction * gpu.tdp_w);
    const double sm_watts = chip_watts / gpu.sm_count;
    return kReferenceMhz * std::sqrt(sm_watts / compute_reference_sm_watts(device, type)) / get_clock_mhz(device);
}

// A 32-norm of 1 and the excess: the limit sets in over a few percent, as chips and their cooling differ.
double compute_throttle_factor(double headroom, double busy_fraction) {
    double power = busy_fraction / (headroom * headroom);
    power *= power;
    power *= power;
    power *= power;
    return std::sqrt(std::sqrt(std::sqrt(std::sqrt(std::sqrt(1 + power * power)))));
}

double get_sustained_vector_flops_per_us(const Device& device) {
    return device.gpu.vector_flops_per_us() * get_clock_mhz(device) / device.gpu.boost_mhz;
}

double get_sustained_dram_bytes_per_us(const Device& device) {
    return device.gpu.dram_bytes_per_us() * device[kDramEfficiency] *
           (device.gpu.has_inline_ecc() ? device[kEccEfficiency] : 1);
}

// The L2's slices sit in front of the memory controllers, so no design makes it the slower of the two.
double get_sustained_l2_bytes_per_us(const Device& device) {
    constexpr double kMinL2ToDramRatio = 1.4;
    return std::max(device.gpu.sm_count * get_clock_mhz(device) * device[kL2BytesPerCycle],
                    kMinL2ToDramRatio * device.gpu.dram_bytes_per_us());
}

bool uses_matrix_units(const Gpu& gpu, DataType type) {
    if (type == DataType::fp32) return gpu.fp32_matrix_tflops > 0;
    return gpu.has_tensor_cores() &&
           (type == DataType::tf32 || get_element_bytes(type) < get_element_bytes(DataType::fp32));
}

}  // namespace layersim
