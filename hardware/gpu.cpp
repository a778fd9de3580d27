#include "hardware/gpu.hpp"

#include <algorithm>

#include "sim/support/error.hpp"

namespace layersim {
namespace {

/// Blackwell added FP4, at twice the rate of its faster 8-bit type. Other GPUs widen 4-bit operands to 8 bits.
double get_4_bit_tflops(const Gpu& gpu) {
    constexpr double kMinFp4ComputeCapability = 10;
    const bool has_fp4 = gpu.vendor == Vendor::nvidia && gpu.compute_capability >= kMinFp4ComputeCapability;
    return has_fp4 ? 2 * std::max(gpu.fp8_tflops, gpu.int8_tops) : gpu.int8_tops;
}

double get_peak_tflops(const Gpu& gpu, DataType type) {
    switch (type) {
        case DataType::tf32: return gpu.tf32_tflops;
        case DataType::fp16: return gpu.has_tensor_cores() ? gpu.fp16_fp32acc_tflops : gpu.fp32_tflops;
        case DataType::bf16: return gpu.bf16_tflops;
        case DataType::fp8: return gpu.fp8_tflops;
        case DataType::int8: return gpu.int8_tops;
        case DataType::int4: return get_4_bit_tflops(gpu);
        case DataType::fp32: return std::max(gpu.fp32_tflops, gpu.fp32_matrix_tflops);
        default: return gpu.fp32_tflops;
    }
}

}  // namespace

double get_peak_flops_per_us(const Gpu& gpu, DataType type) { return get_peak_tflops(gpu, type) * 1e6; }

void require_type(const Gpu& gpu, DataType type) {
    if (supports_type(gpu, type)) return;
    using enum DataType;
    std::vector<std::string_view> supported;
    for (const DataType other : {fp32, tf32, fp16, bf16, fp8, int8}) {
        if (supports_type(gpu, other)) supported.push_back(get_name(other));
    }
    throw InputError("{} has no {}; it has {}", gpu.id, get_name(type), join_strings(supported));
}

double compute_ridge_flops_per_byte(const Gpu& gpu, DataType type) {
    return get_peak_flops_per_us(gpu, type) / gpu.dram_bytes_per_us();
}

}  // namespace layersim
