#pragma once

#include "models/device.hpp"

// What a GPU achieves, as opposed to its peaks. Every rate follows from the spec sheet, so a GPU without
// measurements needs no coefficient of its own.

namespace layersim {

/// The SM clock under a light load. Latencies and on-chip bandwidths are stated in its cycles.
double get_clock_mhz(const Device& device);

/// The matmul rate at that clock.
double compute_unthrottled_matrix_flops_per_us(const Device& device, DataType type);
/// The fraction of that clock that the board's power sustains with the matrix units always busy. Over 1 where it has
/// power to spare.
double compute_power_headroom(const Device& device, DataType type);
/// The factor, at least 1, by which the clock falls when the matrix units are busy for `busy_fraction` of the time.
double compute_throttle_factor(double headroom, double busy_fraction);

/// The rate of the SIMT units, whose kernels wait on memory too often to reach the power limit.
double get_sustained_vector_flops_per_us(const Device& device);
double get_sustained_dram_bytes_per_us(const Device& device);
double get_sustained_l2_bytes_per_us(const Device& device);

/// An SM's fp16 FLOP/cycle, over the 1,024 of the first tensor cores.
double compute_tensor_core_width(const Gpu& gpu);

/// True where matmuls in this type run on tensor cores or matrix cores.
bool uses_matrix_units(const Gpu& gpu, DataType type);

}  // namespace layersim
