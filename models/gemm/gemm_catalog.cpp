#include "models/gemm/gemm_catalog.hpp"

#include <algorithm>

#include "models/gemm/locality.hpp"
#include "models/rates.hpp"

namespace layersim {
namespace {

constexpr int kLargeTile = 128;

/// In the order of the keys below.
enum class Parameter : std::uint8_t { row_step, cluster_rows, spills_registers };

/// A catalog's tiles are [m, n, k] for a row-major output. cuBLAS's kernel names give m and n the other way round.
KernelCatalog load_catalog(std::string_view directory) {
    return {directory,
            {{"dtype", get_names(DataType{})},
             {"batch"},
             {"m"},
             {"n"},
             {"k"},
             {"outputs"},
             {.name = "bias", .is_flag = true}},
            {{"row_step"}, {.name = "cluster_rows", .min = 1}, {.name = "spills_registers", .is_flag = true}}};
}

GemmUnit select_unit(DataType type, const Gpu& gpu) {
    if (!uses_matrix_units(gpu, type)) return GemmUnit::simt;
    if (type == DataType::fp32) return GemmUnit::matrix_cores;
    if (get_element_bytes(type) <= 1) return GemmUnit::scaled;
    return gpu.features->has_async_tensor_cores() ? GemmUnit::async_tensor : GemmUnit::tensor;
}

bool has_fp32_kernels(GemmUnit unit) { return unit == GemmUnit::simt || unit == GemmUnit::matrix_cores; }

/// Each directory is parsed when a run first needs it.
const KernelCatalog& get_catalog(GemmUnit unit, const Gpu& gpu) {
    if (has_fp32_kernels(unit)) {
        static const KernelCatalog simt = load_catalog("gemm/simt");
        return simt;
    }
    if (unit == GemmUnit::tensor) {
        static const KernelCatalog tensor = load_catalog("gemm/tensor");
        return tensor;
    }
    if (unit == GemmUnit::async_tensor) {
        static const KernelCatalog async_tensor = load_catalog("gemm/async_tensor");
        return async_tensor;
    }
    if (gpu.features->has_async_tensor_cores()) {
        static const KernelCatalog async_scaled = load_catalog("gemm/async_scaled");
        return async_scaled;
    }
    static const KernelCatalog scaled = load_catalog("gemm/scaled");
    return scaled;
}

/// Shrinks a tile to the fewest rows, in steps of `row_step`, that cover `matmul.m` with as many tiles.
int fit_tile_rows(const Matmul& matmul, int max_rows, double row_step) {
    return static_cast<int>(round_up(matmul.m / ceil_div(matmul.m, max_rows), row_step));
}

/// These kernels distribute a block's threads along k.
Tiling make_gemv_kernel(const Matmul& matmul) {
    const int vector_count = static_cast<int>(std::min(matmul.m, matmul.n));
    return {matmul.m < matmul.n ? Tile{vector_count, 8, 256} : Tile{8, vector_count, 256}, {.threads = 0}};
}

}  // namespace

GemmCandidates select_gemm_candidates(const Matmul& matmul, DataType type, const Device& device) {
    const GemmUnit unit = select_unit(type, device.gpu);
    const CatalogRule& rule =
        get_catalog(unit, device.gpu)
            .get_rule(device, {type, matmul.batch, matmul.m, matmul.n, matmul.k, matmul.m * matmul.n, matmul.bias});
    GemmCandidates candidates{.unit = unit,
                              .cluster_rows = rule.get(Parameter::cluster_rows),
                              .splits_k = unit != GemmUnit::scaled && (matmul.batch == 1 || matmul.b_is_weight),
                              .spills_registers = rule.get<bool>(Parameter::spills_registers)};
    const double row_step = rule.get(Parameter::row_step);
    const bool avoids_large_tiles = has_fp32_kernels(unit) && device.gpu.features->ranks_tiles_by_padding &&
                                    has_partial_tiles(matmul, DataType::fp32) &&
                                    round_up(matmul.m, kLargeTile / 2.0) < round_up(matmul.m, kLargeTile) &&
                                    rule.kernels.back().tile.m < kLargeTile;
    for (Tiling kernel : rule.kernels) {
        if (avoids_large_tiles && kernel.tile.m >= kLargeTile) continue;
        if (type == DataType::tf32) kernel.tile.k = std::max(1, kernel.tile.k / 2);
        if (type == DataType::int4) kernel.tile.k *= 2;  // A step loads the same bytes as in 8 bits.
        if (row_step > 0) kernel.tile.m = fit_tile_rows(matmul, kernel.tile.m, row_step);
        if (row_step > 0 && std::ranges::contains(candidates.kernels, kernel.tile, &Tiling::tile)) continue;
        candidates.kernels.push_back(kernel);
    }
    if (has_fp32_kernels(unit) && is_matrix_vector(matmul)) candidates.kernels.push_back(make_gemv_kernel(matmul));
    return candidates;
}

Block make_gemm_block(const Tile& tile, GemmUnit unit, double operand_bytes, const Gpu& gpu) {
    constexpr int kNonAccumulatorRegisters = 56;
    constexpr int kMaxRegisters = 255;
    const int outputs = tile.m * tile.n;
    const int outputs_for_more_threads = (unit == GemmUnit::simt ? 1 : 2) * kLargeTile * kLargeTile;
    const int threads = outputs >= outputs_for_more_threads ? 256 : 128;
    const bool uses_async_copy = unit != GemmUnit::simt && gpu.features->has_async_copy;
    const int deep_stages = unit == GemmUnit::tensor ? 4 : 8;
    const int stages = uses_async_copy ? deep_stages : 2;
    return {.threads = threads,
            .registers_per_thread = std::min(outputs / threads + kNonAccumulatorRegisters, kMaxRegisters),
            .shared_bytes = clamp_shared_bytes(stages * (tile.m + tile.n) * tile.k * operand_bytes, gpu)};
}

}  // namespace layersim
