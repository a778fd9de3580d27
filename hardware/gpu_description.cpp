#include "hardware/gpu_description.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>
#include <ranges>
#include <tuple>

#include "hardware/gpu_file.hpp"
#include "sim/support/format.hpp"
#include "sim/support/text.hpp"

namespace layersim {
namespace {

struct MatrixRate {
    std::string_view key;
    double Gpu::* field;
};

/// Every matrix unit has the first, so it serves as the reference for rates that cannot be measured.
constexpr auto kMatrixRates = std::to_array<MatrixRate>({
    {"fp16_fp32acc_tflops", &Gpu::fp16_fp32acc_tflops},
    {"fp16_fp16acc_tflops", &Gpu::fp16_fp16acc_tflops},
    {"bf16_tflops", &Gpu::bf16_tflops},
    {"tf32_tflops", &Gpu::tf32_tflops},
    {"fp32_matrix_tflops", &Gpu::fp32_matrix_tflops},
    {"fp8_tflops", &Gpu::fp8_tflops},
    {"int8_tops", &Gpu::int8_tops},
});

double get_reported_value(const DriverProperties& driver, std::string_view key) {
    const auto found = driver.values.find(key);
    return found == driver.values.end() ? 0 : found->second;
}

/// GeForce cards run fp16 with fp32 accumulation at half the rate of the workstation cards with the same chip.
bool is_geforce(std::string_view name) { return to_lower(name).contains("geforce"); }

Gpu find_nearest_gpu(const DriverProperties& driver) {
    const double capability = get_reported_value(driver, "compute_capability");
    const double sm_count = get_reported_value(driver, "sm_count");
    const Architecture* architecture =
        driver.vendor == Vendor::nvidia ? &find_nvidia_architecture(capability) : nullptr;
    return std::ranges::min(load_built_in_gpus(), {}, [&](const Gpu& gpu) {
        return std::tuple(gpu.vendor != driver.vendor, gpu.features != architecture,
                          std::abs(gpu.compute_capability - capability),
                          is_geforce(gpu.name) != is_geforce(driver.name), std::abs(gpu.sm_count - sm_count));
    });
}

std::string make_gpu_id(std::string_view driver_name) {
    std::string id = to_lower(trim_whitespace(driver_name));
    std::ranges::replace_if(id, [](unsigned char character) { return std::isalnum(character) == 0; }, '-');
    return id.empty() ? "my-gpu" : id;
}

void apply_key_values(Gpu& gpu, const GpuKeyValues& values) {
    // Peak rates scale with the SM count and the clock, which come first in the order of the file's keys.
    for (const std::string_view key : get_gpu_keys()) {
        if (const auto found = values.find(key); found != values.end())
            override_gpu_key(gpu, key, found->second, false);
    }
}

/// Turns a built-in `gpu` into the device that `driver` and `overrides` describe. Board-specific keys are cleared.
void apply_driver_properties(Gpu& gpu, const DriverProperties& driver, GpuKeyValues overrides) {
    gpu.id = make_gpu_id(driver.name);
    gpu.name = driver.name;
    gpu.base_mhz = gpu.link_gb_per_s_per_direction = gpu.max_linked_gpus = 0;
    overrides.insert(driver.values.begin(), driver.values.end());
    apply_key_values(gpu, overrides);
}

/// An SM's matrix units complete a power of two of FLOPs per cycle. A large matmul reaches 62.5% to 125% of that rate
/// at the reported clock, which a desktop card can exceed.
double infer_peak_tflops(const Gpu& gpu, double measured_tflops) {
    constexpr double kMaxClockRatio = 1.25;
    const double sm_teracycles_per_s = gpu.sm_count * gpu.boost_mhz * 1e-6;
    const double flops_per_cycle = measured_tflops / sm_teracycles_per_s;
    return std::exp2(std::ceil(std::log2(flops_per_cycle / kMaxClockRatio))) * sm_teracycles_per_s;
}

/// Cards with the same chip differ severalfold in these rates. Returns the keys that were measured.
std::vector<std::string_view> measure_matrix_rates(Gpu& gpu, const MatmulBenchmark& benchmark) {
    std::vector<std::string_view> measured_keys;
    const double scaled_reference_tflops = gpu.fp16_fp32acc_tflops;
    for (const auto& [key, field] : kMatrixRates) {
        if (gpu.*field == 0) continue;
        if (const std::optional<double> measured_tflops = benchmark(key)) {
            override_gpu_key(gpu, key, infer_peak_tflops(gpu, *measured_tflops), false);
            measured_keys.push_back(key);
        } else if (scaled_reference_tflops > 0) {
            gpu.*field *= gpu.fp16_fp32acc_tflops / scaled_reference_tflops;
        }
    }
    return measured_keys;
}

}  // namespace

GpuDescription describe_gpu(const DriverProperties& driver, const GpuKeyValues& overrides,
                            const MatmulBenchmark& benchmark) {
    for (const std::string& key : std::views::keys(overrides)) require_name("GPU key", key, get_gpu_keys());
    std::optional<Gpu> gpu = find_gpu_by_driver_name(driver.name);
    std::string header = "# The built-in values of this GPU.\n";
    if (!gpu || gpu->sm_count != get_reported_value(driver, "sm_count")) {
        gpu = find_nearest_gpu(driver);
        const std::string nearest_id = gpu->id;
        apply_driver_properties(*gpu, driver, overrides);
        const std::vector<std::string_view> driver_keys(std::from_range, std::views::keys(driver.values));
        const std::vector<std::string_view> measured_keys = measure_matrix_rates(*gpu, benchmark);
        header = format_text("# From the driver: {}.\n", join_strings(driver_keys));
        if (!measured_keys.empty()) header += format_text("# Measured: {}.\n", join_strings(measured_keys));
        header += format_text("# Check the others, tdp_w above all: they are scaled from {}.\n", nearest_id);
    }
    apply_key_values(*gpu, overrides);
    return {gpu->id, header + format_gpu_file(*gpu)};
}

}  // namespace layersim
