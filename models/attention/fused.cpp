#include "models/attention/fused.hpp"

#include <algorithm>
#include <array>

#include "models/cache.hpp"
#include "models/gemm/power_limit.hpp"
#include "models/rates.hpp"

namespace layersim {
namespace {

constexpr PriorStdDev kFusedStdDev{.architecture = 0.2, .gpu = 0.05, .library = 0};
constexpr PriorStdDev kFusedNearPeak{.all = 0.15, .architecture = 0.05, .gpu = 0.02, .library = 0};

/// The coefficients of one fused kernel.
struct FusedModel {
    struct Priors {
        double fixed_us;
        double step_cycles;
        double score_cycles;
        double block_cycles;
        double sm_bytes_per_cycle;
    };

    FusedModel(const std::string& prefix, const Priors& priors)
        : name(prefix),
          family(prefix, {.fixed_us = priors.fixed_us,
                          .compute_efficiency = 0.93,
                          .dram_efficiency = 0.93,
                          .step_cycles = priors.step_cycles,
                          .non_overlap_factor = 0.45,
                          .prior_std_dev = kFusedStdDev,
                          .efficiency_std_dev = kFusedNearPeak}),
          score_cycles(prefix + ".score_cycles", "cycles", priors.score_cycles, 0.001, 2,
                       "SM time of one score's softmax", kFusedStdDev),
          softmax_non_overlap_factor(prefix + ".softmax_non_overlap_factor", "fraction", 0.6, 0.02, 1.5,
                                     "Fraction of the shorter of softmax and matmuls that does not overlap the longer",
                                     kFusedStdDev),
          key_cycles(prefix + ".key_cycles", "cycles", 1.5, 0.02, 100,
                     "SM time to stage a key and a value of 128 elements each", kFusedStdDev),
          block_cycles(prefix + ".block_cycles", "cycles", priors.block_cycles, 20, 5e4,
                       "SM time of a block's prologue and epilogue", kFusedStdDev),
          row_cycles(prefix + ".row_cycles", "cycles", 20, 0.1, 1000, "The same, for each query of 128 elements",
                     kFusedStdDev),
          sm_bytes_per_cycle(prefix + ".sm_bytes_per_cycle", "bytes", priors.sm_bytes_per_cycle, 2, 256,
                             "What one SM can load from the L2", kFusedStdDev),
          sequence_cycles(prefix + ".sequence_cycles", "cycles", 3, 0.05, 200,
                          "Time to plan the blocks of one sequence", kFusedStdDev) {}

    std::string name;
    KernelFamily family;
    Coefficient score_cycles, softmax_non_overlap_factor, key_cycles, block_cycles, row_cycles, sm_bytes_per_cycle,
        sequence_cycles;
};

/// By `AttentionLibrary`, and then by `AttentionUse`: the name and the `FusedModel::Priors`.
const std::array<std::array<FusedModel, 3>, 3> kModels{{
    {{{"flash2", {3.3, 2500, 0.12, 2000, 30}},
      {"flash2_paged", {3.5, 2700, 0.14, 2000, 30}},
      {"flash2_decode", {4, 2500, 0.12, 2000, 24}}}},
    {{{"flash3", {5, 600, 0.09, 5000, 70}},
      {"flash3_paged", {6, 600, 0.09, 5000, 70}},
      {"flash3_decode", {5, 1500, 0.09, 3500, 60}}}},
    {{{"flash4", {5, 600, 0.09, 5000, 80}},
      {"flash4_paged", {5, 600, 0.09, 4000, 80}},
      {"flash4_decode", {5, 1200, 0.09, 2500, 70}}}},
}};

const Coefficient kFusedWaveQuantization("attention.wave_quantization", "fraction", 0.95, 0.02, 1.5,
                                         "Fraction of a partial last wave's idle time that adds to the kernel's",
                                         kFusedStdDev);
const Coefficient kWaveCycles("attention.wave_cycles", "cycles", 2300, 20, 5e4,
                              "Latency of a block's prologue and epilogue", kFusedStdDev);
const Coefficient kEnergyFactor("attention.energy_factor", "factor", 0.7, 0.1, 3,
                                "Energy of an executed FLOP, masked and padded ones included, over a matmul's",
                                kFusedStdDev);
const Coefficient kBackwardSlowdown(
    "attention.backward_slowdown", "factor", 1.15, 1, 3,
    "Time of a step in the backward kernel, which adds atomically, over that of its matmuls");
const Coefficient kMemoryEfficientSlowdown(
    "attention.memory_efficient_slowdown", "factor", 1.3, 1, 5,
    "Time of a step in the memory-efficient kernel on NVIDIA GPUs before Ampere");
const Coefficient kAmdSlowdown("attention.amd_slowdown", "factor", 2, 1, 6, "Time of a step in AMD's kernels");
const Coefficient kMaskedSlowdown(
    "attention.masked_slowdown", "factor", 1.5, 1, 5,
    "Time of a step in the memory-efficient kernel, which adds a mask, over FlashAttention's");
const Coefficient kRegisterFedSlowdown(
    "attention.register_fed_slowdown", "factor", 1.5, 1, 5,
    "Time of a step of FlashAttention 2 on tensor cores built to read shared memory");

/// The backward pass recomputes the scores and then runs four matmuls, against two in the forward pass.
constexpr double kBackwardMatmulRatio = 2.5;
constexpr double kReferenceDims = 256;
constexpr double kReferenceKeys = 128;

/// Where there are TF32 units, the fp32 kernel splits each operand in two and runs three TF32 matmuls.
constexpr double kTf32PassCount = 3;

/// The matmuls run in the nearest type that the fused kernels have.
DataType select_matmul_type(DataType type, const Gpu& gpu) {
    if (get_element_bytes(type) <= 1) return DataType::fp16;
    if (is_half(type)) return type;
    return gpu.vendor == Vendor::nvidia && gpu.tf32_tflops > 0 ? DataType::tf32 : DataType::fp32;
}

double compute_step_slowdown(const Attention& attention, AttentionLibrary library, Pass pass, const Device& device) {
    double slowdown = pass == Pass::forward ? 1 : device[kBackwardSlowdown];
    if (device.gpu.vendor == Vendor::amd) return slowdown * device[kAmdSlowdown];
    if (!device.gpu.features->has_async_copy) return slowdown * device[kMemoryEfficientSlowdown];
    if (attention.masked) slowdown *= device[kMaskedSlowdown];
    if (library == AttentionLibrary::flash2 && device.gpu.features->has_async_tensor_cores())
        slowdown *= device[kRegisterFedSlowdown];
    return slowdown;
}

/// The SM time of one step over a tile of keys, whose matmuls alone take `matmul_us`.
double compute_step_us(const FusedModel& model, const AttentionSchedule& schedule, double matmul_us,
                       const Device& device) {
    const Tile& tile = schedule.tiling.tile;
    const double mhz = get_clock_mhz(device);
    const double softmax_us = tile.m * tile.n * device[model.score_cycles] / mhz;
    const double staging_us = tile.n * schedule.padded_dims / kReferenceDims * device[model.key_cycles] / mhz;
    return std::max(matmul_us, softmax_us) +
           device[model.softmax_non_overlap_factor] * std::min(matmul_us, softmax_us) + staging_us;
}

}  // namespace

TimedKernel time_fused_kernel(const Attention& attention, const AttentionSchedule& schedule, const Operator& op,
                              const Device& device) {
    const FusedModel& model =
        kModels[static_cast<std::size_t>(schedule.library)][static_cast<std::size_t>(schedule.use)];
    const Gpu& gpu = device.gpu;
    const Tile& tile = schedule.tiling.tile;
    const double steps = schedule.blocks * schedule.mean_steps;
    const DataType type = select_matmul_type(op.type, gpu);
    const double matmul_factor =
        (op.pass == Pass::forward ? 1 : kBackwardMatmulRatio) * (type == DataType::tf32 ? kTf32PassCount : 1);
    const double step_flops = 2 * matmul_factor * tile.m * tile.n * schedule.padded_dims;
    const Kernel kernel{
        .name = model.name,
        .blocks = schedule.blocks,
        .block = schedule.tiling.block,
        .tile = tile,
        .k_splits = schedule.splits,
        .flops = steps * step_flops,
        .dram = compute_dram_traffic(compute_op_cost(op), op.cache, device),
        .l2_bytes = schedule.blocks * schedule.mean_keys * get_kv_bytes_per_position(attention, op.type),
        .serial_steps = schedule.longest_steps};
    const KernelRates rates = model.family.compute_rates(device, compute_unthrottled_matrix_flops_per_us(device, type));
    KernelTime time = time_kernel(kernel, rates, gpu);

    // Blocks differ in length, so the busiest SM gets its fraction of all steps and never less than the longest block.
    const double sm_blocks = compute_effective_blocks(kernel.blocks / gpu.sm_count, device[kFusedWaveQuantization]);
    const double sm_steps = std::max(schedule.longest_steps, sm_blocks * schedule.mean_steps);
    const double mhz = get_clock_mhz(device);
    const double dims = schedule.padded_dims / kReferenceDims;
    const double block_queries = attention.batch * attention.heads * attention.q_len * schedule.splits / kernel.blocks;
    time.fixed_us += attention.batch * device[model.sequence_cycles] / mhz;
    time.compute_us = sm_steps *
                          compute_step_us(model, schedule, step_flops * gpu.sm_count / rates.flops_per_us, device) *
                          compute_step_slowdown(attention, schedule.library, op.pass, device) +
                      sm_blocks * (device[model.block_cycles] + block_queries * dims * device[model.row_cycles]) / mhz;
    time.l2_us = kernel.l2_bytes * sm_steps / steps / (device[model.sm_bytes_per_cycle] * mhz);
    time.latency_us = std::max(schedule.longest_steps, time.waves * schedule.mean_steps) * rates.step_us * dims *
                          tile.n / kReferenceKeys +
                      time.waves * device[kWaveCycles] / mhz;
    PowerLimit(kernel.flops * device[kEnergyFactor], type, op.cache, device).apply(time, rates.non_overlap_factor);
    return {kernel, time};
}

}  // namespace layersim
