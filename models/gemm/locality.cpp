#include "models/gemm/locality.hpp"

#include <algorithm>

namespace layersim {
namespace {

constexpr PriorStdDev kByMemorySystem{.all = 1.5, .architecture = 0.5, .gpu = 0.6, .library = 0};
constexpr PriorStdDev kLocalityStdDev{.architecture = 0.3, .gpu = 0.2, .library = 0};

/// The coefficients of kernels that load slices of one width.
struct LocalityModel {
    LocalityModel(const std::string& name, double prior)
        : drift_reread_fraction(name + ".drift_reread_fraction", "fraction", prior, 0.002, 16,
                                "Panel bytes fetched again once a wave's blocks have drifted apart", kByMemorySystem),
          drift_onset_l2_sizes(name + ".drift_onset_l2_sizes", "L2 sizes", 10, 0.2, 500,
                               "A wave's panels at which half of those rereads occur", kLocalityStdDev),
          drift_onset_waves(name + ".drift_onset_waves", "waves", 6, 0.05, 200,
                            "Waves after which half of those rereads occur", kLocalityStdDev),
          partial_tile_reread_fraction(
              name + ".partial_tile_reread_fraction", "fraction", prior, 0.002, 16,
              "Panel bytes fetched again where a partial tile of rows runs ahead of the others", kByMemorySystem),
          partial_tile_onset_l2_sizes(name + ".partial_tile_onset_l2_sizes", "L2 sizes", 4, 0.05, 100,
                                      "Size of B at which half of those rereads occur", kByMemorySystem),
          tlb_overhead(name + ".tlb_overhead", "fraction", prior / 2, 0.002, 8,
                       "Time that address translation adds where an operand's rows lie far apart", kByMemorySystem) {}

    Coefficient drift_reread_fraction, drift_onset_l2_sizes, drift_onset_waves, partial_tile_reread_fraction,
        partial_tile_onset_l2_sizes, tlb_overhead;
};

const LocalityModel kFp32Locality("fp32_locality", 0.8);
const LocalityModel kTensorLocality("tensor_locality", 0.1);
const LocalityModel kScaledLocality("scaled_locality", 0.3);

const Coefficient kLongRowBytes("locality.long_row_bytes", "bytes", 2e5, 1e4, 2e6,
                                "Distance between rows at which half of the TLB overhead occurs", kLocalityStdDev);
const Coefficient kTlbReachOverhead("locality.tlb_reach_overhead", "fraction", 0.15, 0.002, 8,
                                    "Time added where A has long rows and spans more than the TLB maps",
                                    kByMemorySystem);
const Coefficient kTlbReachBytes("locality.tlb_reach_bytes", "bytes", 6e8, 1e7, 1e11,
                                 "Size of A at which half of that overhead occurs", kLocalityStdDev);
const Coefficient kPageRowBytes("locality.page_row_bytes", "bytes", 5e4, 1e3, 1e6,
                                "Length of a row at which half of that overhead occurs", kLocalityStdDev);
const Coefficient kChannelConflict("locality.channel_conflict", "fraction", 6, 0.01, 30,
                                   "Time added on AMD where all of a panel's rows fall in one memory channel",
                                   kLocalityStdDev);
const Coefficient kChannelCycleBytes("locality.channel_cycle_bytes", "bytes", 4e5, 1e4, 2e6,
                                     "Power-of-two distance between rows at which half of that overhead occurs",
                                     kLocalityStdDev);
const Coefficient kBatchRereadFraction("locality.batch_reread_fraction", "fraction", 0.2, 0.001, 4,
                                       "Panel bytes fetched again where a wave spans many matrices of a batch",
                                       kByMemorySystem);
const Coefficient kOverfetchFraction("locality.overfetch_fraction", "fraction", 1, 0.003, 8,
                                     "DRAM bytes overfetched when an fp32 kernel reads long rows in slices of 32 bytes",
                                     kByMemorySystem);
const Coefficient kUnalignedOverfetchFraction("locality.unaligned_overfetch_fraction", "fraction", 0.5, 0.003, 8,
                                              "The same again, where those slices straddle the DRAM's 64-byte atoms",
                                              kByMemorySystem);
const Coefficient kOverfetchRowBytes("locality.overfetch_row_bytes", "bytes", 1000, 100, 1e5,
                                     "Length of a row at which half of the overfetch occurs", kLocalityStdDev);

constexpr double kDramAtomBytes = 64;

const LocalityModel& get_locality_model(DataType type) {
    if (type == DataType::fp32) return kFp32Locality;
    return get_element_bytes(type) <= 1 ? kScaledLocality : kTensorLocality;
}

}  // namespace

double get_alignment_bytes(double row_bytes) {
    constexpr double kMaxRowBytes = 0x1p62;
    const auto bytes = static_cast<std::uint64_t>(std::clamp(row_bytes, 1.0, kMaxRowBytes));
    return static_cast<double>(bytes & (~bytes + 1));
}

bool is_matrix_vector(const Matmul& matmul) {
    constexpr double kMaxVectors = 8;
    return std::min(matmul.m, matmul.n) <= (matmul.batch == 1 ? kMaxVectors : 1);
}

bool has_partial_tiles(const Matmul& matmul, DataType type) {
    constexpr double kMinTile = 32;
    const auto is_partial = [](double size) { return get_alignment_bytes(size) < kMinTile ? 1 : 0; };
    if (matmul.batch > 1 || is_matrix_vector(matmul)) return false;
    return type == DataType::fp32 ? is_partial(matmul.m) + is_partial(matmul.n) + is_partial(matmul.k) > 1
                                  : is_partial(matmul.m) > 0;
}

Locality::Locality(const Matmul& matmul, const Gemm& gemm, DataType type, const Device& device)
    : gemm_(gemm), gpu_(device.gpu) {
    const LocalityModel& model = get_locality_model(type);
    drift_reread_fraction_ = device[model.drift_reread_fraction];
    drift_onset_bytes_ = device[model.drift_onset_l2_sizes] * gpu_.l2_bytes();
    drift_onset_waves_ = device[model.drift_onset_waves];
    if (has_partial_tiles(matmul, type)) {
        const double b_bytes = gemm.n * gemm.k * gemm.b_element_bytes;
        scatter_reread_fraction_ =
            device[model.partial_tile_reread_fraction] *
            compute_hill_curve(b_bytes / (device[model.partial_tile_onset_l2_sizes] * gpu_.l2_bytes()));
    } else if (matmul.batch > 1 && type == DataType::fp32) {
        scatter_reread_fraction_ = device[kBatchRereadFraction];
    }

    // A panel of an operand whose rows run along k takes a short slice from each of many rows.
    const double sliced_rows = (matmul.trans_a ? 0 : matmul.m) + (matmul.trans_b ? matmul.n : 0);
    const double row_bytes = sliced_rows > 0 ? matmul.k * gemm.a_element_bytes : 0;
    stall_overhead_ = device[model.tlb_overhead] * compute_hill_curve(row_bytes / device[kLongRowBytes]);
    if (type == DataType::fp32 && !matmul.trans_a) {
        stall_overhead_ += device[kTlbReachOverhead] *
                           compute_hill_curve(matmul.m * row_bytes / device[kTlbReachBytes]) *
                           compute_hill_curve(row_bytes / device[kPageRowBytes]);
    }
    if (gpu_.features->has_channel_conflicts) {
        stall_overhead_ +=
            device[kChannelConflict] * compute_hill_curve(get_alignment_bytes(row_bytes) / device[kChannelCycleBytes]);
    } else if (type == DataType::fp32 && !is_matrix_vector(matmul)) {
        const double overfetch_fraction =
            device[kOverfetchFraction] +
            (get_alignment_bytes(row_bytes) < kDramAtomBytes ? device[kUnalignedOverfetchFraction] : 0);
        overfetched_bytes_ = gemm.dram.read_bytes * sliced_rows / (matmul.m + matmul.n) * overfetch_fraction *
                             compute_hill_curve(row_bytes / device[kOverfetchRowBytes]);
    }
}

// Blocks share a panel through the L2 only while they step along k together. They drift apart wave after wave, which
// matters once the panels are far larger than the L2.
double Locality::compute_extra_read_bytes(const Kernel& kernel, double wave_blocks) const {
    const double panel_bytes = kernel.l2_bytes / kernel.blocks * std::sqrt(wave_blocks);
    const double waves = kernel.blocks / wave_blocks;
    const double drift_fraction = drift_reread_fraction_ * compute_hill_curve(panel_bytes / drift_onset_bytes_) *
                                  waves / (waves + drift_onset_waves_);
    const double scatter_fraction = scatter_reread_fraction_ * waves / (waves + 1);
    return overfetched_bytes_ + compute_reread_bytes(gemm_, kernel, std::max(1.0, wave_blocks / kernel.k_splits),
                                                     drift_fraction + scatter_fraction, gpu_);
}

}  // namespace layersim
