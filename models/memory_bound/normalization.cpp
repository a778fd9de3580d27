#include <algorithm>

#include "models/memory_bound/batch_norm.hpp"
#include "models/memory_bound/memory_bound.hpp"
#include "models/memory_bound/memory_bound_kernel.hpp"

namespace layersim {
namespace {

using NormKind = Normalization::Kind;

const MemoryBoundFamily kWarpSoftmax("softmax.warp", {.thread_instructions = 80, .step_instructions = 25});
const MemoryBoundFamily kBlockSoftmax("softmax.block", {.thread_instructions = 200, .block_cycles = 3000});
const MemoryBoundFamily kLayerNorm("layer_norm", {.thread_instructions = 400, .block_cycles = 2000});
const MemoryBoundFamily kRmsNorm("rms_norm",
                                 {.thread_instructions = 100, .block_cycles = 1200, .non_overlap_factor = 1.2});
const MemoryBoundFamily kCompiledRows("norm.compiled", {.thread_instructions = 80, .block_cycles = 800});
const MemoryBoundFamily kMoments("norm.moments",
                                 {.thread_instructions = 300, .step_instructions = 30, .block_cycles = 2000});
const MemoryBoundFamily kApply("norm.apply", {.thread_instructions = 20, .step_instructions = 50});
const MemoryBoundFamily kAcrossRows("norm.across_rows", {.step_instructions = 20, .load_latency_factor = 0.4});

const Coefficient kSingleLoadSteps("softmax.single_load_steps", "steps", 1, 0.05, 10,
                                   "Extra cost of an element that takes a scalar load");

double count_operands(const Operator& op) { return op.pass == Pass::forward ? 1 : 2; }
double count_elements(const Normalization& norm) { return norm.outer * norm.extent * norm.inner; }
double get_read_bytes(const Normalization& norm, const Operator& op) {
    return count_operands(op) * count_elements(norm) * get_element_bytes(op.type);
}

/// The loop of a block that processes one row.
struct RowLoop {
    Block block;
    double load_elements = 1;
    double passes = 2;
};

MemoryBoundKernel make_block_per_row_kernel(std::string_view name, const RowLoop& loop, const Normalization& norm,
                                            const Operator& op, const Device& device) {
    MemoryBoundKernel kernel = make_single_pass_kernel(name, op, device);
    kernel.blocks = norm.outer;
    kernel.block = loop.block;
    kernel.thread_steps = loop.passes * count_operands(op) * norm.extent / loop.block.threads;
    kernel.dependent_loads = loop.passes * ceil_div(norm.extent, loop.block.threads * loop.load_elements);
    add_reread_traffic(kernel, get_read_bytes(norm, op), loop.passes - 1, device);
    return kernel;
}

/// A warp holds a row, padded to a power of two, in its registers.
void add_warp_softmax(Plan& plan, const Normalization& norm, const Operator& op, const Device& device) {
    constexpr int kThreads = 128;
    const double padded_extent = clamp_to_power_of_two(norm.extent, 1, 1024);
    const double row_threads = std::min(padded_extent, device.gpu.warp_threads());
    const double thread_rows = padded_extent <= 128 ? 2 : 1;
    MemoryBoundKernel kernel = make_single_pass_kernel("softmax_warp", op, device);
    kernel.thread_steps = thread_rows * padded_extent / row_threads;
    kernel.blocks = ceil_div(norm.outer, kThreads / row_threads * thread_rows);
    kernel.block = {kThreads, static_cast<int>(std::max(32.0, 16 + (1 + count_operands(op)) * kernel.thread_steps))};
    kWarpSoftmax.add(plan, kernel, device);
}

/// Longer rows are read once for the maximum, once for the sum and once for the result.
void add_block_softmax(Plan& plan, const Normalization& norm, const Operator& op, const Device& device) {
    const double load_elements = kMaxLoadBytes / get_element_bytes(op.type);
    const RowLoop loop{
        .block = {.threads = clamp_to_power_of_two(std::floor(norm.extent / load_elements / 2), 64, 512)},
        .load_elements = load_elements,
        .passes = op.pass == Pass::forward ? 3.0 : 2.0};
    MemoryBoundKernel kernel = make_block_per_row_kernel("softmax_block", loop, norm, op, device);
    // The remainder after the block's vector loads takes scalar loads, as does the start of an unaligned row.
    const double wide_elements = loop.block.threads * load_elements;
    const double vector_loads = std::floor(norm.extent / wide_elements);
    const double scalar_loads = ceil_div(norm.extent - vector_loads * wide_elements, loop.block.threads) +
                                (std::fmod(norm.extent, load_elements) != 0 ? 1 : 0);
    kernel.dependent_loads = loop.passes * (vector_loads + scalar_loads);
    kernel.thread_steps += loop.passes * scalar_loads * device[kSingleLoadSteps];
    kBlockSoftmax.add(plan, kernel, device);
}

/// The gradients of the scale and the shift are column reductions, which read both operands again.
void add_parameter_gradients(Plan& plan, const Normalization& norm, const Operator& op, const Device& device) {
    constexpr double kThreadElements = 16;
    const double bytes = get_read_bytes(norm, op);
    MemoryBoundKernel kernel{.name = "norm_parameter_gradients", .flops = 4 * count_elements(norm), .l2_bytes = bytes};
    kernel.dram = compute_dram_traffic({.input_bytes = bytes}, op.cache, device);
    kernel.blocks = ceil_div(count_elements(norm), kernel.block.threads * kThreadElements);
    kernel.thread_steps = kernel.dependent_loads = kThreadElements;
    kAcrossRows.add(plan, kernel, device);
}

/// One kernel computes each row's moments with scalar loads, and a second applies them.
void add_moments_then_apply(Plan& plan, const Normalization& norm, const Operator& op, const Device& device) {
    MemoryBoundKernel apply = make_single_pass_kernel("norm_apply", op, device);
    MemoryBoundKernel moments{.name = "rowwise_moments", .blocks = norm.outer, .block = {.threads = 512}};
    apply.flops /= 2;
    moments.flops = apply.flops;
    moments.l2_bytes = get_read_bytes(norm, op);
    moments.dram = compute_dram_traffic({.input_bytes = moments.l2_bytes}, op.cache, device);
    moments.thread_steps = moments.dependent_loads = ceil_div(norm.extent * norm.inner, moments.block.threads);
    kMoments.add(plan, moments, device);

    apply.thread_steps = apply.dependent_loads = 2;
    apply.blocks = ceil_div(count_elements(norm), apply.block.threads * apply.thread_steps);
    kApply.add(plan, apply, device);
}

void add_layer_norm(Plan& plan, const Normalization& norm, const Operator& op, const Device& device) {
    constexpr double kLoadElements = 4;
    if (std::fmod(norm.extent, kLoadElements) != 0) return add_moments_then_apply(plan, norm, op, device);
    const RowLoop loop{{4 * static_cast<int>(device.gpu.warp_threads()), 40}, kLoadElements};
    kLayerNorm.add(plan, make_block_per_row_kernel("vectorized_layer_norm", loop, norm, op, device), device);
}

void add_fused_rms_norm(Plan& plan, const Normalization& norm, const Operator& op, const Device& device) {
    const double load_elements =
        device.software->has_scalar_token_kernels ? 1 : kMaxLoadBytes / get_element_bytes(op.type);
    const auto threads = static_cast<int>(std::min(ceil_div(norm.extent, load_elements), 1024.0));
    kRmsNorm.add(plan, make_block_per_row_kernel("rms_norm", {{.threads = threads}, load_elements}, norm, op, device),
                 device);
}

/// A compiler keeps short rows in registers, several to a block, and loops twice over long ones.
void add_compiled(Plan& plan, const Normalization& norm, const Operator& op, const Device& device) {
    constexpr double kMaxPersistentRowElements = 8192;
    constexpr double kBlockElements = 2048;
    const double row = norm.extent * (norm.kind == NormKind::group ? norm.inner : 1);
    const double block_rows = std::max(1.0, std::floor(kBlockElements / row));
    const Normalization blocked{norm.kind, ceil_div(count_elements(norm), row * block_rows), row * block_rows};
    const RowLoop loop = row <= kMaxPersistentRowElements
                             ? RowLoop{{.threads = 256}, kMaxPersistentRowElements, 1}
                             : RowLoop{{.threads = 512}, kMaxLoadBytes / get_element_bytes(op.type), 2};
    kCompiledRows.add(plan, make_block_per_row_kernel("compiled_reduction", loop, blocked, op, device), device);
}

/// Along an axis that is not innermost, each thread loops over one line, and adjacent threads take adjacent lines.
void add_across_rows(Plan& plan, const Normalization& norm, const Operator& op, const Device& device) {
    const double passes = norm.kind == NormKind::softmax && op.pass == Pass::forward ? 3 : 2;
    const double lines = norm.outer * norm.inner;
    MemoryBoundKernel kernel = make_single_pass_kernel("spatial_norm", op, device);
    // Where the lines are too few to fill a block, several threads cooperate on each.
    const double line_threads = std::clamp(std::floor(kernel.block.threads / norm.inner), 1.0, norm.extent);
    kernel.blocks = ceil_div(lines * line_threads, kernel.block.threads);
    kernel.thread_steps = kernel.dependent_loads = passes * ceil_div(norm.extent, line_threads);
    add_reread_traffic(kernel, get_read_bytes(norm, op), passes - 1, device);
    kAcrossRows.add(plan, kernel, device);
}

using NormBuilder = void(Plan&, const Normalization&, const Operator&, const Device&);

NormBuilder* select_norm_kernel(const Normalization& norm, const Device& device) {
    constexpr double kWarpRowElements = 1024;
    if (device.software->generates_kernels) return add_compiled;
    if (norm.kind == NormKind::group) return add_moments_then_apply;
    if (norm.inner > 1 || norm.kind == NormKind::local_response) return add_across_rows;
    if (norm.kind == NormKind::softmax) return norm.extent <= kWarpRowElements ? add_warp_softmax : add_block_softmax;
    return norm.kind == NormKind::rms && device.software->has_fused_rms_norm ? add_fused_rms_norm : add_layer_norm;
}

}  // namespace

void add_candidates(const Normalization& norm, const Operator& op, const Device& device, PlanSelector& selector) {
    add_single_candidate(norm.kind == NormKind::softmax ? "softmax" : "norm", selector, [&](Plan& plan) {
        if (norm.kind == NormKind::batch_inference || norm.kind == NormKind::batch_training) {
            return plan_batch_norm(norm, op, device, plan);
        }
        select_norm_kernel(norm, device)(plan, norm, op, device);
        const bool has_parameters = norm.kind == NormKind::layer || norm.kind == NormKind::rms;
        if (has_parameters && op.pass != Pass::forward) add_parameter_gradients(plan, norm, op, device);
    });
}

}  // namespace layersim
