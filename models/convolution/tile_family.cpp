#include "models/convolution/tile_family.hpp"

#include <algorithm>

#include "models/cache.hpp"
#include "models/convolution/power.hpp"
#include "models/rates.hpp"
#include "sim/support/format.hpp"

namespace layersim {
namespace {

constexpr PriorStdDev kWideStdDev{.all = 1, .architecture = 0.5, .gpu = 0.1, .library = 0.2};
constexpr PriorStdDev kFactorStdDev{.all = 0.3, .architecture = 0.15, .gpu = 0.02, .library = 0.1};

const Coefficient kTileWaveQuantization("conv_tiles.wave_quantization", "fraction", 0.3, 0.01, 1,
                                        "Fraction of the last wave's empty block slots that adds to the time",
                                        kWideStdDev);
const Coefficient kMissOverhead("conv_tiles.miss_overhead", "fraction", 0.07, 0.01, 3,
                                "Relative increase of a step's latency when an operand misses the L2", kWideStdDev);

constexpr double kSchedulersPerSm = 4;

std::string make_name(std::string_view family, std::string_view coefficient) {
    return std::string(family).append(".").append(coefficient);
}

std::string make_name(std::string_view family, const TileFamily::TilePriors& priors, std::string_view coefficient) {
    const std::string prefix = priors.variant.empty() ? std::string(family) : make_name(family, priors.variant);
    return format_text("{}.{}x{}.{}", prefix, priors.tile.m, priors.tile.n, coefficient);
}

Coefficient make_cost_factor(std::string_view family, std::string_view name, std::string_view description) {
    return {make_name(family, name), "factor", 1.05, 0.8, 8, description, kFactorStdDev};
}

double count_schedulers_used(const Occupancy& occupancy) {
    return std::min<double>(occupancy.warps_per_block, kSchedulersPerSm);
}

/// The number of warps on the busiest scheduler. A second block uses the first block's schedulers even where others are
/// free: two to four blocks of two warps each have the same measured time.
double count_scheduler_warps(double sm_blocks, const Occupancy& occupancy) {
    return std::max(std::min(sm_blocks, 2.0), ceil_div(sm_blocks * count_schedulers_used(occupancy), kSchedulersPerSm));
}

}  // namespace

TileFamily::TileFamily(std::string_view name, const Priors& priors)
    : kernel_(name, priors.kernel),
      block_overhead_cycles_(make_name(name, "block_overhead_cycles"), "cycles", priors.block_overhead_cycles, 0.001,
                             20, "SM time of a block's prologue and epilogue, for each output of its tile",
                             kWideStdDev),
      drain_cycles_(make_name(name, "drain_cycles"), "cycles", priors.drain_cycles, 0.001, 20,
                    "Latency of a block's epilogue, for each output of its tile", kWideStdDev),
      contention_cycles_(make_name(name, "contention_cycles"), "cycles", priors.contention_cycles, 0.1, 5000,
                         "Step latency that each further warp on a scheduler adds", kWideStdDev),
      store_cost_(make_name(name, "store_cost"), "factor", priors.store_cost, 0.05, 50,
                  "L2 traffic for each byte of output", kWideStdDev),
      load_cost_(make_name(name, "load_cost"), "factor", priors.load_cost, 0.02, 10,
                 "L2 traffic for each byte of the operand panels", kWideStdDev),
      reread_fraction_(make_name(name, "reread_fraction"), "fraction", 0.1, 0.001, 1,
                       "Fraction of a large input that each further column of tiles rereads from DRAM", kWideStdDev),
      filter_reread_fraction_(make_name(name, "filter_reread_fraction"), "fraction", 0.2, 0.001, 2,
                              "Fraction that each further row and column of tiles rereads in a filter gradient",
                              kWideStdDev),
      window_cost_(make_cost_factor(name, "window_cost", "Time of a step that gathers a window, over a pointwise one")),
      stride_cost_(
          make_cost_factor(name, "stride_cost", "Time of a step that gathers with a stride, over one without")),
      backward_stride_cost_(make_cost_factor(name, "backward_stride_cost",
                                             "Time of a strided data-gradient step, over an unstrided one")),
      atomic_cycles_(make_name(name, "atomic_cycles"), "cycles", 0.3, 0.001, 20,
                     "SM time of the atomic add of one partial sum of a filter gradient", kWideStdDev),
      backward_data_cost_(
          make_cost_factor(name, "backward_data_cost", "Time of a data-gradient step over a forward one")),
      backward_filter_cost_(
          make_cost_factor(name, "backward_filter_cost", "Time of a filter-gradient step over a forward one")) {
    for (const TilePriors& tile : priors.tiles) {
        tiles_.push_back({tile.tile,
                          {make_name(name, tile, "rate"), "factor", tile.rate, 0.1, 1.5,
                           "FLOP rate of this tile relative to its family's", kFactorStdDev},
                          {make_name(name, tile, "step"), "factor", tile.step, 0.1, 20,
                           "Step latency of this tile relative to its family's", kFactorStdDev}});
    }
}

TileTimer::TileTimer(const TileFamily& family, const ConvProblem& problem, DataType type, const Device& device,
                     double speed)
    : family_(family),
      device_(device),
      peak_flops_per_us_(compute_unthrottled_matrix_flops_per_us(device, type) * std::max(1.0, speed)),
      power_headroom_(compute_convolution_headroom(device, type)),
      block_overhead_us_(device[family.block_overhead_cycles_] / get_clock_mhz(device)),
      drain_us_(device[family.drain_cycles_] / get_clock_mhz(device)),
      contention_us_(device[family.contention_cycles_] / get_clock_mhz(device)),
      store_cost_(device[family.store_cost_]),
      load_cost_(device[family.load_cost_]),
      wave_quantization_(device[kTileWaveQuantization]) {
    double cost = 1 / std::min(1.0, speed);
    if (!problem.is_pointwise()) cost *= device[family.window_cost_];
    if (problem.is_strided()) {
        cost *= device[problem.pass == Pass::backward_data ? family.backward_stride_cost_ : family.stride_cost_];
    }
    if (problem.pass == Pass::backward_data) cost *= device[family.backward_data_cost_];
    if (problem.pass == Pass::backward_filter) {
        cost *= device[family.backward_filter_cost_];
        block_overhead_us_ += device[family.atomic_cycles_] / get_clock_mhz(device);
    }
    rates_ = family.kernel_.compute_rates(device, peak_flops_per_us_ / cost);
    const double tensor_bytes = problem.input_bytes() + problem.output_bytes() + problem.filter_bytes();
    const double miss_ratio = compute_l2_miss_ratio(tensor_bytes, device);
    rates_.step_us *= cost * (1 + device[kMissOverhead] * (problem.cache == CacheState::repeated ? miss_ratio : 1));
    constexpr double kInt8ValuesPerInstruction = 4;  // DP4A, on the CUDA cores.
    if (type == DataType::int8 && !uses_matrix_units(device.gpu, type)) rates_.step_us /= kInt8ValuesPerInstruction;
    const bool is_filter_gradient = problem.pass == Pass::backward_filter;
    column_reread_fraction_ =
        miss_ratio * device[is_filter_gradient ? family.filter_reread_fraction_ : family.reread_fraction_];
    row_reread_fraction_ = is_filter_gradient ? column_reread_fraction_ : 0;
}

TileTimer::TileFactors TileTimer::get_tile_factors(const Tile& tile) const {
    for (const auto& [fitted, rate, step] : family_.tiles_) {
        if (fitted.m == tile.m && fitted.n == tile.n && fitted.k == tile.k) return {device_[rate], device_[step]};
    }
    return {};
}

void TileTimer::add(Plan& plan, std::string_view name, const Gemm& gemm, const Tiling& tiling, int k_splits) const {
    const Gpu& gpu = device_.gpu;
    const auto [rate_factor, step_factor] = get_tile_factors(tiling.tile);
    Kernel kernel = make_tiled_kernel(name, gemm, tiling, k_splits);
    const double outputs = gemm.batch * gemm.m * gemm.n * kernel.k_splits;
    kernel.flops += outputs;  // cuDNN scales each result
    kernel.l2_bytes = kernel.l2_bytes * load_cost_ + outputs * gemm.a_element_bytes * store_cost_;
    kernel.dram.read_bytes *= 1 + column_reread_fraction_ * (ceil_div(gemm.n, kernel.tile.n) - 1) +
                              row_reread_fraction_ * (ceil_div(gemm.m, kernel.tile.m) - 1);

    KernelRates rates = rates_;
    rates.flops_per_us = std::min(rates.flops_per_us * rate_factor, peak_flops_per_us_);
    rates.block_steps = block_overhead_us_ * rates.flops_per_us / (2 * kernel.tile.k * gpu.sm_count);
    KernelTime time = time_kernel(kernel, rates, gpu);
    const double sm_blocks = ceil_div(kernel.blocks, gpu.sm_count);
    time.compute_us *= count_effective_blocks(sm_blocks, time) / sm_blocks;
    time.latency_us = compute_latency_us(sm_blocks, kernel.serial_steps, time.occupancy, rates.step_us * step_factor);

    // Nothing overlaps the last wave's epilogue.
    const double last_blocks = std::min<double>(sm_blocks, time.occupancy.resident_blocks);
    const double drain_us = last_blocks * kernel.tile.m * kernel.tile.n * drain_us_;
    const double busy_us = combine_bounds_us(time, rates.non_overlap_factor) - time.fixed_us + drain_us;
    const double slowdown = compute_throttle_factor(power_headroom_, kernel.flops / peak_flops_per_us_ / busy_us);
    time.compute_us *= slowdown;
    time.time_us = time.fixed_us + busy_us * slowdown;
    plan.add(kernel, time);
}

double TileTimer::compute_lower_bound_us(const Gemm& gemm, const Tile& tile, int k_splits) const {
    const auto [rate_factor, step_factor] = get_tile_factors(tile);
    const double depth = gemm.k / k_splits;
    const double outputs = static_cast<double>(tile.m) * tile.n;
    const double sm_count = device_.gpu.sm_count;
    const double block_us = outputs * (2 * depth * sm_count / (rates_.flops_per_us * rate_factor) + block_overhead_us_);
    const double compute_us = ceil_div(count_tiles(gemm, tile) * k_splits, sm_count) * block_us;
    const double dram_us = gemm.dram.bytes() / rates_.dram_bytes_per_us;
    return rates_.fixed_us + outputs * drain_us_ +
           std::max({compute_us, dram_us, depth / tile.k * rates_.step_us * step_factor});
}

/// The busiest SM's blocks, plus the equivalent of its idle schedulers and of a fraction of its last wave's empty
/// slots.
double TileTimer::count_effective_blocks(double sm_blocks, const KernelTime& time) const {
    const double scheduled_blocks =
        count_scheduler_warps(sm_blocks, time.occupancy) * kSchedulersPerSm / count_schedulers_used(time.occupancy);
    const double empty_slots = time.waves > 1 ? time.waves * time.occupancy.resident_blocks - scheduled_blocks : 0;
    return scheduled_blocks + wave_quantization_ * std::max(0.0, empty_slots);
}

double TileTimer::compute_latency_us(double sm_blocks, double steps, const Occupancy& occupancy, double step_us) const {
    const double resident = std::max(1, occupancy.resident_blocks);
    // Only the first wave's blocks start together and contend for the schedulers. Later blocks are staggered.
    const double contention_us = (count_scheduler_warps(std::min(sm_blocks, resident), occupancy) - 1) * contention_us_;
    return steps * (contention_us + step_us * std::max(1.0, sm_blocks / resident));
}

int compute_wave_filling_splits(const Gemm& gemm, const Tiling& tiling, const Gpu& gpu) {
    constexpr double kMinStepsPerSplit = 4;
    const double wave_blocks = compute_occupancy(gpu, tiling.block).resident_blocks * gpu.sm_count;
    const double max_splits = gemm.k / (kMinStepsPerSplit * tiling.tile.k);
    return clamp_grid_depth(std::max(1.0, std::min(wave_blocks / count_tiles(gemm, tiling.tile), max_splits)));
}

}  // namespace layersim
