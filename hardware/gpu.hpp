#pragma once

#include <string>
#include <vector>

#include "hardware/architecture.hpp"
#include "hardware/data_type.hpp"

namespace layersim {

/// The kind of machine that the card is sold for.
enum class Market : std::uint8_t { server, desktop };
enum class DramKind : std::uint8_t { hbm, gddr };

/// The spec sheet of one device. The fields are the keys of its TOML file; a rate of 0 means that it lacks the unit.
struct Gpu {
    std::string id;
    std::string name;
    std::vector<std::string> aliases;
    std::string architecture;
    Vendor vendor = Vendor::nvidia;
    Market market = Market::server;
    DramKind memory = DramKind::hbm;
    double compute_capability = 0;  ///< NVIDIA only.

    double sm_count = 0;
    double fp32_lanes_per_sm = 0;
    double base_mhz = 0;  ///< The default application clock, which the GPU holds until a load makes it boost.
    double boost_mhz = 0;
    double tdp_w = 0;

    double fp32_tflops = 0;
    double fp32_matrix_tflops = 0;
    double tf32_tflops = 0;
    double fp16_fp32acc_tflops = 0;
    double fp16_fp16acc_tflops = 0;
    double bf16_tflops = 0;
    double fp8_tflops = 0;
    double int8_tops = 0;

    double dram_gb = 0;          ///< As sold, which is in GiB.
    double usable_dram_gib = 0;  ///< What the driver reports, after ECC and its own reservations.
    double dram_gb_per_s = 0;
    double l2_mib = 0;

    double smem_per_sm_kib = 0;
    double max_warps_per_sm = 0;
    double max_blocks_per_sm = 0;
    double registers_per_sm = 0;

    double link_gb_per_s_per_direction = 0;
    double max_linked_gpus = 0;  ///< That the link joins: 2 for a bridge, and 0 for the whole node.
    double pcie_gb_per_s_per_direction = 0;
    double gpus_per_node = 0;       ///< In the vendor's reference node.
    double network_gbit_per_s = 0;  ///< Between such nodes, for each GPU.

    /// Those of its generation: by `compute_capability` for NVIDIA, and otherwise by `architecture`.
    const Architecture* features = nullptr;

    bool operator==(const Gpu&) const = default;

    [[nodiscard]] double warp_threads() const { return features->warp_threads; }
    [[nodiscard]] double dram_bytes() const { return dram_gb * 0x1p30; }
    [[nodiscard]] double usable_dram_bytes() const { return usable_dram_gib * 0x1p30; }
    [[nodiscard]] double l2_bytes() const { return l2_mib * 0x1p20; }
    [[nodiscard]] double dram_bytes_per_us() const { return dram_gb_per_s * 1e3; }
    /// The rate of the SIMT units (CUDA cores), which run everything but matmuls on matrix units.
    [[nodiscard]] double vector_flops_per_us() const { return fp32_tflops * 1e6; }
    /// A server card keeps the check bits of GDDR among the data, where they take bandwidth. HBM has pins for them.
    [[nodiscard]] bool has_inline_ecc() const { return market == Market::server && memory == DramKind::gddr; }
    [[nodiscard]] bool has_tensor_cores() const { return fp16_fp32acc_tflops > 0; }
};

/// The peak matmul rate in a type, or 0 where the GPU cannot multiply it.
/// Without tensor cores, fp16 is storage alone and runs at the fp32 rate.
double get_peak_flops_per_us(const Gpu& gpu, DataType type);

inline bool supports_type(const Gpu& gpu, DataType type) { return get_peak_flops_per_us(gpu, type) > 0; }

/// Throws an InputError that names the types the GPU has, unless it can multiply this one.
void require_type(const Gpu& gpu, DataType type);

/// The arithmetic intensity under which an operator is memory-bound.
double compute_ridge_flops_per_byte(const Gpu& gpu, DataType type);

}  // namespace layersim
