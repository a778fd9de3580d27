#include "models/gemm/matmul_timer.hpp"

#include <algorithm>
#include <array>

#include "models/rates.hpp"

namespace layersim {
namespace {

constexpr PriorStdDev kByDesign{.architecture = 0.3, .gpu = 0.25, .library = 0};
constexpr PriorStdDev kByDesignAndLibrary{.architecture = 0.3, .gpu = 0.15, .library = 0.2};
constexpr PriorStdDev kNearPeak{.all = 0.15, .architecture = 0.03, .gpu = 0.04, .library = 0};
constexpr PriorStdDev kByGpu{.all = 1.5, .architecture = 0.3, .gpu = 1, .library = 0};

/// The coefficients of one `GemmUnit`.
struct UnitModel {
    UnitModel(const char* unit_name, const KernelFamily::Priors& priors, double depth, double small_tile)
        : name(unit_name),
          family(name, priors),
          wave_quantization(std::string(name) + ".wave_quantization", "fraction", 0.7, 0.05, 1.2,
                            "Fraction of a partial last wave's idle time that adds to the kernel's",
                            priors.prior_std_dev),
          block_depth(std::string(name) + ".block_depth", "k", depth, 1, 3000,
                      "A tile's prologue and epilogue, as the GEMM depth that takes as long", priors.prior_std_dev),
          block_cycles(std::string(name) + ".block_cycles", "cycles", 700, 50, 3e4,
                       "Latency of a tile's prologue and epilogue", priors.prior_std_dev),
          small_tile_overhead(std::string(name) + ".small_tile_overhead", "fraction", small_tile, 0.005, 3,
                              "Time that loads add to the FMAs of a 64x64 tile, beyond a 128x128 tile's",
                              priors.prior_std_dev),
          heuristic_overhead_us(
              std::string(name) + ".heuristic_overhead_us", "us", 0.7, 0.02, 20,
              "Mean time that the library's heuristic loses against the best tile, in all but the smallest GEMMs",
              priors.prior_std_dev),
          write_time_factor(std::string(name) + ".write_time_factor", "factor", 1.1, 0.7, 4,
                            "Time to write a byte of a tile to DRAM, over the time to read one", kByDesign) {}

    std::string_view name;
    KernelFamily family;
    Coefficient wave_quantization, block_depth, block_cycles, small_tile_overhead, heuristic_overhead_us,
        write_time_factor;
};

/// By `GemmUnit`: the name, the `KernelFamily::Priors`, and the priors of `block_depth` and `small_tile_overhead`.
const std::array<UnitModel, 5> kUnits{{
    {"simt_gemm", {3, 0.98, 0.93, 1400, 0.35, kByDesign, kNearPeak}, 10, 0.08},
    {"matrix_core_gemm", {5, 0.78, 0.85, 700, 0.4, kByDesign, kByDesign}, 32, 0.2},
    {"tensor_gemm", {2.3, 0.96, 0.87, 600, 0.45, kByDesignAndLibrary, kNearPeak}, 180, 0.3},
    {"async_gemm", {2.4, 0.98, 0.91, 250, 0.4, kByDesignAndLibrary, kNearPeak}, 240, 0.2},
    {"scaled_gemm", {1.7, 0.98, 0.89, 100, 0.45, kByDesign, kNearPeak}, 550, 0.15},
}};

/// The libraries have other fp32 kernels for batches.
const std::array<UnitModel, 2> kBatchedUnits{{
    {"simt_batched_gemm", {3, 0.98, 0.93, 1400, 0.35, kByDesign, kNearPeak}, 10, 0.08},
    {"matrix_core_batched_gemm", {5, 0.78, 0.85, 700, 0.4, kByDesign, kByDesign}, 32, 0.2},
}};

const UnitModel& get_unit_model(const Matmul& matmul, GemmUnit unit) {
    const auto index = static_cast<std::size_t>(unit);
    return matmul.batch > 1 && index < kBatchedUnits.size() ? kBatchedUnits[index] : kUnits[index];
}

constexpr PriorStdDev kByChip{.architecture = 0.1, .gpu = 0.15, .library = 0};
const Coefficient kPanelBytesPerCycle("gemm.panel_bytes_per_sm_cycle", "bytes", 34, 6, 200,
                                      "L2 bandwidth of one SM for operand panels, on the narrowest tensor cores",
                                      kByChip);
const Coefficient kSingleSmBandwidthFactor(
    "gemm.single_sm_bandwidth_factor", "factor", 4.5, 1, 12,
    "What one SM can load while the others idle, over its even fraction of that bandwidth", kByDesign);
const Coefficient kRampUs("gemm.ramp_us", "us", 1, 0.05, 10,
                          "DRAM time lost while the first loads are in flight and the last blocks end", kByDesign);
constexpr PriorStdDev kByCaller{.architecture = 0.1, .gpu = 0, .library = 0, .framework = 0.5};
const Coefficient kColdUs("gemm.cold_us", "us", 0.8, 0.05, 6,
                          "Time to fetch code and address translations that the same call has not just used",
                          kByCaller);
const Coefficient kTransposeOverhead("gemm.transpose_overhead", "fraction", 0.02, 0.001, 1,
                                     "Time that an fp32 kernel adds to transpose B's panels in shared memory", kByGpu);
const Coefficient kPartialTileOverhead(
    "gemm.partial_tile_overhead", "fraction", 0.06, 0.001, 1,
    "Time added by the smaller fp32 tiles that cuBLAS selects where edge tiles are partial", kByGpu);
const Coefficient kPartialClusterOverhead(
    "gemm.partial_cluster_overhead", "fraction", 0.1, 0.002, 1,
    "Time added where a cluster's second block has no rows, and so runs out of step", kByGpu);
const Coefficient kNarrowLoadCycles("gemm.narrow_load_cycles", "cycles", 5.5, 1, 30,
                                    "Time of one warp's load from an operand that is not aligned to 16 bytes");
const Coefficient kDequantizeOverhead("gemm.dequantize_overhead", "fraction", 0.12, 0.01, 1,
                                      "Time that dequantizing int8 or int4 weights adds to the inner loop");
const Coefficient kSpillDepth("gemm.spill_depth", "k", 1500, 10, 1e5,
                              "GEMM depth that takes as long as an epilogue that is short of registers", kByDesign);
const Coefficient kUntunedOutputs("gemm.untuned_outputs", "values", 1.6e5, 1e3, 1e7,
                                  "Outputs of one matrix at which rocBLAS's small tiles halve a batch's rate",
                                  kByDesign);
const Coefficient kUntunedColumns("gemm.untuned_columns", "columns", 130, 1, 2000,
                                  "Columns under which it has tuned batched kernels instead", kByDesign);
const Coefficient kUntunedDepth("gemm.untuned_depth", "k", 100, 1, 2000, "The same for the depth", kByDesign);
const Coefficient kScalarLoadOverhead("gemm.scalar_load_overhead", "fraction", 1, 0.01, 10,
                                      "Time added in rocBLAS where neither operand's rows are whole sectors", kByGpu);

constexpr double kReferenceTile = 128;
constexpr double kMaxExtraLoads = 8;  // Narrower tiles load straight into registers.
constexpr double kReferenceStepBytes = 128;
constexpr double kMaxStepBytes = 256;
constexpr double kSectorValues = kSectorBytes / sizeof(float);

/// Follows `value` while that is small, and never passes `limit`.
double saturate(double value, double limit) { return value * limit / (value + limit); }

double pow_three_quarters(double value) { return std::sqrt(value * std::sqrt(value)); }

/// rocBLAS selects its tile as if for one matrix of the batch, so small enough to distribute that one over the GPU.
double compute_untuned_overhead(const Matmul& matmul, const Device& device) {
    return pow_three_quarters(device[kUntunedOutputs] / (matmul.m * matmul.n)) *
           compute_hill_curve(matmul.n / device[kUntunedColumns]) *
           compute_hill_curve(matmul.k / device[kUntunedDepth]);
}

/// The fraction that a matmul's shape and layout add to the time of its inner loop.
double compute_shape_overhead(const Matmul& matmul, const Gemm& gemm, const GemmCandidates& candidates,
                              const Device& device) {
    const GemmUnit unit = candidates.unit;
    double overhead = gemm.b_element_bytes < gemm.a_element_bytes ? device[kDequantizeOverhead] : 0;
    if (unit == GemmUnit::matrix_cores && matmul.batch > 1) overhead += compute_untuned_overhead(matmul, device);
    if (unit == GemmUnit::matrix_cores &&
        std::max(get_alignment_bytes(matmul.n), get_alignment_bytes(matmul.k)) < kSectorValues) {
        overhead += device[kScalarLoadOverhead];
    }
    if (unit == GemmUnit::simt && matmul.trans_b) overhead += device[kTransposeOverhead];
    if (unit == GemmUnit::simt && has_partial_tiles(matmul, DataType::fp32)) overhead += device[kPartialTileOverhead];
    if (candidates.cluster_rows > 1 &&
        std::fmod(ceil_div(matmul.m, candidates.kernels.front().tile.m), candidates.cluster_rows) != 0) {
        overhead += device[kPartialClusterOverhead];
    }
    return overhead;
}

/// The widest load that every row of A, B and the output allows.
double get_max_load_bytes(const Matmul& matmul, const Gemm& gemm) {
    const double a_row = matmul.trans_a ? matmul.m : matmul.k;
    const double b_row = matmul.trans_b ? matmul.k : matmul.n;
    const double output_bytes = std::max(gemm.a_element_bytes, get_element_bytes(DataType::fp16));
    return std::min({get_alignment_bytes(a_row * gemm.a_element_bytes),
                     get_alignment_bytes(b_row * gemm.a_element_bytes), get_alignment_bytes(matmul.n * output_bytes)});
}

}  // namespace

MatmulTimer::MatmulTimer(const Matmul& matmul, const Gemm& gemm, DataType type, CacheState cache,
                         const GemmCandidates& candidates, const Device& device)
    : gemm_(gemm),
      candidates_(candidates),
      gpu_(device.gpu),
      locality_(matmul, gemm, type, device),
      power_(gemm.flops(), type, cache, device),
      ramp_us_(device[kRampUs]) {
    const UnitModel& model = get_unit_model(matmul, candidates.unit);
    const double peak_flops_per_us = compute_unthrottled_matrix_flops_per_us(device, type);
    const double mhz = get_clock_mhz(device);
    name_ = model.name;
    block_depth_ = device[model.block_depth] + (candidates.spills_registers ? device[kSpillDepth] : 0);
    if (type == DataType::int4) block_depth_ *= 2;  // The epilogue takes as long as in 8 bits, at twice the FLOP rate.
    small_tile_overhead_ = device[model.small_tile_overhead];
    heuristic_overhead_us_ = device[model.heuristic_overhead_us];
    write_time_factor_ = device[model.write_time_factor];

    const double slowdown = 1 + locality_.stall_overhead() + compute_shape_overhead(matmul, gemm, candidates, device);
    rates_ = model.family.compute_rates(device, peak_flops_per_us / slowdown);
    if (type == DataType::fp32) rates_.dram_bytes_per_us /= 1 + locality_.stall_overhead();
    if (cache != CacheState::repeated) rates_.fixed_us += device[kColdUs];
    rates_.wave_quantization = device[model.wave_quantization];
    rates_.block_us = device[model.block_cycles] / mhz;
    // Wider tensor cores come with wider paths from the L2, and with one load for a whole cluster of blocks.
    rates_.l2_bytes_per_us = gpu_.sm_count * mhz * device[kPanelBytesPerCycle] *
                             pow_three_quarters(std::max(1.0, compute_tensor_core_width(gpu_)));
    rates_.sm_bytes_per_us = rates_.l2_bytes_per_us / gpu_.sm_count * device[kSingleSmBandwidthFactor];

    const double load_bytes = get_max_load_bytes(matmul, gemm);
    if (type != DataType::fp32 && candidates.unit != GemmUnit::simt && load_bytes < kMaxLoadBytes) {
        const double narrow_bytes_per_us = gpu_.warp_threads() * load_bytes / device[kNarrowLoadCycles] * mhz;
        rates_.sm_bytes_per_us = std::min(rates_.sm_bytes_per_us, narrow_bytes_per_us);
    }
}

double MatmulTimer::get_tile_flops_per_us(const Tile& tile) const {
    const double loads_per_fma = kReferenceTile / 2 * (tile.m + tile.n) / (tile.m * tile.n);
    return rates_.flops_per_us / (1 + small_tile_overhead_ * std::clamp(loads_per_fma - 1, 0.0, kMaxExtraLoads));
}

double MatmulTimer::compute_dram_us(const Traffic& traffic) const {
    const double transfer_us =
        (traffic.read_bytes + traffic.write_bytes * write_time_factor_) / rates_.dram_bytes_per_us;
    return std::max(transfer_us + saturate(transfer_us, ramp_us_), traffic.bytes() / gpu_.dram_bytes_per_us());
}

double MatmulTimer::compute_lower_bound_us(const Tile& tile, double tile_count, int k_splits) const {
    const double sm_blocks = compute_effective_blocks(tile_count * k_splits / gpu_.sm_count, rates_.wave_quantization);
    const double block_flops = 2.0 * tile.m * tile.n * (gemm_.k / k_splits + block_depth_);
    const double compute_us = sm_blocks * gpu_.sm_count * block_flops / get_tile_flops_per_us(tile);
    return combine_bounds_us({.fixed_us = rates_.fixed_us,
                              .compute_us = compute_us * power_.compute_slowdown(rates_.fixed_us + compute_us),
                              .dram_us = compute_dram_us(gemm_.dram)},
                             rates_.non_overlap_factor);
}

TimedKernel MatmulTimer::time_tiling(Tiling tiling, int k_splits) const {
    const Tile& tile = tiling.tile;
    if (tiling.block.threads == 0) tiling.block = make_gemm_block(tile, candidates_.unit, gemm_.a_element_bytes, gpu_);
    Kernel kernel = make_tiled_kernel(name_, gemm_, tiling, k_splits);
    const double rows = ceil_div(gemm_.m, tile.m);
    const double cluster_padding = round_up(rows, candidates_.cluster_rows) / rows;
    kernel.blocks *= cluster_padding;
    kernel.flops *= cluster_padding;

    KernelRates rates = rates_;
    rates.block_steps = block_depth_ / tile.k;
    // Libraries give shallow steps more stages, so a step's latency grows less than its depth does.
    rates.step_us *= std::sqrt(std::min(std::min<double>(gemm_.k, tile.k) * gemm_.a_element_bytes, kMaxStepBytes) /
                               kReferenceStepBytes);
    rates.flops_per_us = get_tile_flops_per_us(tile);
    KernelTime time = time_kernel(kernel, rates, gpu_);

    const double wave_blocks = std::min(kernel.blocks, gpu_.sm_count * std::max(1, time.occupancy.resident_blocks));
    kernel.dram.read_bytes += locality_.compute_extra_read_bytes(kernel, wave_blocks);
    time.dram_us = compute_dram_us(kernel.dram);
    power_.apply(time, rates.non_overlap_factor);
    time.time_us += saturate(time.time_us - time.fixed_us, heuristic_overhead_us_);
    return {kernel, time};
}

}  // namespace layersim
