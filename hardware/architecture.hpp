#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "sim/support/names.hpp"

namespace layersim {

enum class Vendor : std::uint8_t { nvidia, amd, cpu };

/// The instruction family of the matrix units.
enum class MatrixInstruction : std::uint8_t {
    none,
    mma,      ///< Warps feed the tensor cores from registers.
    wgmma,    ///< The tensor cores read shared memory asynchronously.
    tcgen05,  ///< They also accumulate in tensor memory, and two SMs can share a tile.
    mfma,     ///< AMD's matrix cores, fed from registers.
};

Names get_names(Vendor vendor);
Names get_names(MatrixInstruction instruction);

/// What the GPUs of one generation have in common. The fields are the keys of a file in hardware/architectures/.
struct Architecture {
    std::string name;  ///< As a GPU file's `architecture` gives it.
    Vendor vendor = Vendor::nvidia;
    /// Generations whose kernels have the same latencies in cycles share this name, and so a scope of the fit.
    std::string sm_design;

    int warp_threads = 32;
    int issue_lanes_per_sm = 128;  ///< Threads for which an SM's schedulers issue an instruction each cycle.
    int shared_allocation_bytes = 256;
    int reserved_shared_bytes = 0;  ///< That the driver adds to each block.

    MatrixInstruction matrix_instruction = MatrixInstruction::none;
    /// Loads go from global to shared memory without passing through registers, which allows deep pipelines.
    bool has_async_copy = false;
    /// A scheduler has as many fp32 units as it can issue to, so every load displaces a multiply-add.
    bool is_fp32_issue_bound = false;
    /// The switch between the GPUs of a node can sum their data, as NVLink SHARP does.
    bool has_switch_reduction = false;
    /// Rows a large power of two apart fall in one memory channel.
    bool has_channel_conflicts = false;
    /// A short kernel's fixed time has a coefficient of its own, as on ROCm.
    bool has_slow_dispatch = false;
    /// For a problem with partial edge tiles, the BLAS library ranks fp32 tiles by their padding before their speed.
    bool ranks_tiles_by_padding = false;

    // Switching energy, relative to that of the fp32 units of a 12 nm chip.
    double simt_energy = 1;
    double tensor_core_energy = 1;

    [[nodiscard]] bool has_async_tensor_cores() const {
        return matrix_instruction == MatrixInstruction::wgmma || matrix_instruction == MatrixInstruction::tcgen05;
    }
};

/// The newest NVIDIA generation, sm_NN.toml, that is not later than `compute_capability`; the oldest where all are.
const Architecture& find_nvidia_architecture(double compute_capability);

/// Another vendor's generation, whose file is named after it; null where there is none.
const Architecture* find_named_architecture(std::string_view name);

std::vector<const Architecture*> load_architectures();

}  // namespace layersim
