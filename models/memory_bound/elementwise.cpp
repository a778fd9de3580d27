#include <algorithm>

#include "models/memory_bound/memory_bound.hpp"
#include "models/memory_bound/memory_bound_kernel.hpp"

namespace layersim {
namespace {

using Kind = Elementwise::Kind;
using Access = Elementwise::Access;

const MemoryBoundFamily kVector("elementwise.vector",
                                {.thread_instructions = 20, .step_instructions = 4, .non_overlap_factor = 0.2});
const MemoryBoundFamily kIndexed("elementwise.indexed", {.thread_instructions = 20,
                                                         .step_instructions = 60,
                                                         .load_latency_factor = 0.6,
                                                         .prior_std_dev = kTracedStdDev});
const MemoryBoundFamily kTransposed("elementwise.transposed", {.thread_instructions = 20,
                                                               .step_instructions = 120,
                                                               .dram_efficiency = 0.7,
                                                               .prior_std_dev = kTracedStdDev});
const MemoryBoundFamily kInterpolation("elementwise.interpolation",
                                       {.step_instructions = 60, .load_latency_factor = 0.7});
const MemoryBoundFamily kCast("elementwise.cast",
                              {.step_instructions = 60, .load_latency_factor = 1.5, .prior_std_dev = kTracedStdDev});
const MemoryBoundFamily kGather("elementwise.gather", {.step_instructions = 130, .prior_std_dev = kTracedStdDev});
const MemoryBoundFamily kScalar("elementwise.scalar", {.thread_instructions = 20, .step_instructions = 15});
const MemoryBoundFamily kCudnnActivation("elementwise.cudnn", {.step_instructions = 20, .dram_efficiency = 0.92});
const MemoryBoundFamily kConcat("elementwise.concat", {.step_instructions = 120, .prior_std_dev = kTracedStdDev});
const MemoryBoundFamily kReformat("elementwise.reformat", {.step_instructions = 60, .dram_efficiency = 0.8});
const MemoryBoundFamily kRope("elementwise.rope",
                              {.step_instructions = 100, .load_latency_factor = 1.5, .non_overlap_factor = 1.2});
const MemoryBoundFamily kGated("elementwise.gated", {.step_instructions = 40, .non_overlap_factor = 1.2});
const MemoryBoundFamily kMultiTensor("elementwise.multi_tensor",
                                     {.step_instructions = 8, .dram_efficiency = 0.9, .prior_std_dev = kTracedStdDev});

const Coefficient kFlopSteps("elementwise.flop_steps", "steps", 0.6, 0.05, 5,
                             "Cost of one FLOP of an element over that of loading and storing it");
const Coefficient kGridStrideDramOverhead("elementwise.grid_stride_dram_overhead", "fraction", 0.2, 0.005, 1,
                                          "Extra DRAM time once the blocks of a grid-stride loop have desynchronized",
                                          {.architecture = 1.2, .gpu = 0.3, .library = 0});
const Coefficient kGridStrideOnsetSteps("elementwise.grid_stride_onset_steps", "steps", 2000, 50, 1e5,
                                        "Iterations of a grid-stride loop at which half of its DRAM overhead applies",
                                        {.all = 1, .architecture = 0.8, .gpu = 0.3, .library = 0});

constexpr Block kTensorIteratorBlock{.threads = 128, .registers_per_thread = 24};

/// A grid in which each thread computes `thread_elements` of the output.
void set_flat_grid(MemoryBoundKernel& kernel, double elements, const Block& block, double thread_elements) {
    kernel.block = block;
    kernel.blocks = std::max(1.0, ceil_div(elements, block.threads * thread_elements));
    kernel.thread_steps = thread_elements;
}

/// A grid of one wave, for a grid-stride loop.
void set_grid_stride_grid(MemoryBoundKernel& kernel, double elements, const Block& block, const Gpu& gpu) {
    const double wave_blocks = compute_blocks_per_wave(gpu, block);
    kernel.block = block;
    kernel.blocks = std::clamp(ceil_div(elements, block.threads), 1.0, wave_blocks);
    kernel.thread_steps = std::max(1.0, elements / (kernel.blocks * block.threads));
    kernel.dependent_loads = kernel.thread_steps;
}

/// Contiguous operands: each thread issues all its loads at once.
void add_vectorized(Plan& plan, const Elementwise& elementwise, const Operator& op, const Device& device) {
    MemoryBoundKernel kernel = make_single_pass_kernel("vectorized_elementwise", op, device);
    const double thread_elements = device.software->has_wide_loads && get_element_bytes(op.type) < 4 ? 8 : 4;
    set_flat_grid(kernel, elementwise.elements, kTensorIteratorBlock, thread_elements);
    kernel.thread_steps *= 1 + elementwise.flops_per_element * device[kFlopSteps];
    kVector.add(plan, kernel, device);
}

/// Broadcast or strided operands: each element costs a division for every axis, and its load follows the previous
/// store.
void add_indexed(Plan& plan, const Elementwise& elementwise, const Operator& op, const Device& device) {
    MemoryBoundKernel kernel = make_single_pass_kernel("strided_elementwise", op, device);
    set_flat_grid(kernel, elementwise.elements, kTensorIteratorBlock, get_element_bytes(op.type) < 4 ? 4 : 2);
    kernel.dependent_loads = kernel.thread_steps;
    (elementwise.access == Access::transposed ? kTransposed : kIndexed).add(plan, kernel, device);
}

/// In NCHW, a thread computes one output pixel and loops over every channel of every sample.
void add_interpolation(Plan& plan, const Elementwise& elementwise, const Operator& op, const Device& device) {
    MemoryBoundKernel kernel = make_single_pass_kernel("upsample", op, device);
    const double planes = elementwise.row_elements > 0 ? elementwise.elements / elementwise.row_elements : 1;
    set_flat_grid(kernel, elementwise.elements, {.threads = 1024}, planes);
    kernel.dependent_loads = planes;
    kInterpolation.add(plan, kernel, device);
}

/// A scalar cast dispatches on the types for each element, and loads one element at a time.
void add_cast(Plan& plan, const Elementwise& elementwise, const Operator& op, const Device& device) {
    MemoryBoundKernel kernel = make_single_pass_kernel("unrolled_elementwise", op, device);
    set_flat_grid(kernel, elementwise.elements, kTensorIteratorBlock, 4);
    kCast.add(plan, kernel, device);
}

/// Releases with wide loads have a vectorized kernel for narrowing casts.
bool needs_scalar_cast(const Elementwise& elementwise, const Device& device) {
    if (elementwise.kind != Kind::copy || elementwise.read_bytes == 0) return false;
    return elementwise.write_bytes == 2 * elementwise.read_bytes ||
           (elementwise.read_bytes == 2 * elementwise.write_bytes && !device.software->has_wide_loads);
}

void add_gather(Plan& plan, const Elementwise& elementwise, const Operator& op, const Device& device) {
    MemoryBoundKernel kernel = make_single_pass_kernel("gather", op, device);
    set_grid_stride_grid(kernel, elementwise.elements, kTensorIteratorBlock, device.gpu);
    kernel.dependent_loads *= 2;  // the index, then the value
    kGather.add(plan, kernel, device);
}

/// One element a thread. MXNet and Caffe concatenate with a launch for each input.
void add_scalar(Plan& plan, const Elementwise& elementwise, const Operator& op, const Device& device) {
    MemoryBoundKernel kernel =
        make_single_pass_kernel(elementwise.kind == Kind::concat ? "copy_slice" : "scalar_elementwise", op, device);
    split_into_launches(kernel, std::max(1.0, elementwise.tensor_count));
    set_flat_grid(kernel, elementwise.elements / kernel.launches, {.threads = 256}, 1);
    kScalar.add(plan, kernel, device);
}

void add_cudnn_activation(Plan& plan, const Elementwise& elementwise, const Operator& op, const Device& device) {
    MemoryBoundKernel kernel = make_single_pass_kernel("op_generic_tensor", op, device);
    set_grid_stride_grid(kernel, elementwise.elements, {.threads = 512}, device.gpu);
    // Blocks that started together desynchronize, and then no longer share DRAM pages.
    kernel.dram_inefficiency = 1 + device[kGridStrideDramOverhead] * kernel.thread_steps /
                                       (kernel.thread_steps + device[kGridStrideOnsetSteps]);
    kCudnnActivation.add(plan, kernel, device);
}

void add_batched_concat(Plan& plan, const Elementwise& elementwise, const Operator& op, const Device& device) {
    MemoryBoundKernel kernel = make_single_pass_kernel("cat_batched_copy", op, device);
    set_grid_stride_grid(kernel, elementwise.elements, {.threads = 512}, device.gpu);
    if (elementwise.access == Access::contiguous && op.layout == Layout::nchw) {
        constexpr double kLoadElements = 4;  // NCHW inputs have a vectorized kernel
        kernel.thread_steps = kernel.dependent_loads = ceil_div(kernel.thread_steps, kLoadElements);
    }
    kConcat.add(plan, kernel, device);
}

/// vLLM's rotation and gating: a block for each token, whose threads loop along the row.
void add_token_rows(Plan& plan, const Elementwise& elementwise, const Operator& op, const Device& device) {
    const bool is_rope = elementwise.kind == Kind::rope;
    MemoryBoundKernel kernel = make_single_pass_kernel(is_rope ? "rotary_embedding" : "act_and_mul", op, device);
    const double row_steps =
        is_rope ? elementwise.row_elements / 2 : elementwise.row_elements;  // a rotation takes a pair
    kernel.block.threads = static_cast<int>(std::clamp(row_steps, 1.0, is_rope ? 512.0 : 1024.0));
    kernel.blocks = std::max(1.0, ceil_div(elementwise.elements, elementwise.row_elements));
    kernel.thread_steps = row_steps / kernel.block.threads;
    kernel.dependent_loads = std::ceil(kernel.thread_steps);
    if (!is_rope && !device.software->has_scalar_token_kernels) {
        kernel.dependent_loads = ceil_div(kernel.thread_steps, kMaxLoadBytes / get_element_bytes(op.type));
        kernel.thread_steps /= 2;  // packed arithmetic
    }
    (is_rope ? kRope : kGated).add(plan, kernel, device);
}

/// PyTorch's foreach operators: a block processes one chunk, and the kernel's argument size limits the chunks of a
/// launch.
void add_multi_tensor(Plan& plan, const Elementwise& elementwise, const Operator& op, const Device& device) {
    constexpr double kChunkElements = 65536;
    constexpr double kMaxChunksPerLaunch = 320;
    constexpr double kMaxTensorsPerLaunch = 64;
    constexpr Block kBlock{.threads = 512};
    MemoryBoundKernel kernel = make_single_pass_kernel("multi_tensor_apply", op, device);
    const double chunks =
        std::max(elementwise.tensor_count, elementwise.elements / kChunkElements + elementwise.tensor_count / 2);
    split_into_launches(kernel, std::max(ceil_div(chunks, kMaxChunksPerLaunch),
                                         ceil_div(elementwise.tensor_count, kMaxTensorsPerLaunch)));
    kernel.block = kBlock;
    kernel.blocks = ceil_div(chunks, kernel.launches);
    kernel.thread_steps = elementwise.elements / chunks / kBlock.threads;
    kernel.dependent_loads = ceil_div(std::min(elementwise.elements, kChunkElements), 4 * kBlock.threads);
    kMultiTensor.add(plan, kernel, device);
}

/// TensorRT's layout conversion.
void add_reformat(Plan& plan, const Elementwise& elementwise, const Operator& op, const Device& device) {
    MemoryBoundKernel kernel = make_single_pass_kernel("reformat", op, device);
    set_flat_grid(kernel, elementwise.elements, {.threads = 256}, 1);
    kReformat.add(plan, kernel, device);
}

using ElementwiseBuilder = void(Plan&, const Elementwise&, const Operator&, const Device&);

ElementwiseBuilder* select_elementwise_kernel(const Elementwise& elementwise, const Device& device) {
    const bool is_reordering = elementwise.kind == Kind::copy && elementwise.access != Access::contiguous;
    if (is_reordering && device.software->uses_blocked_layouts) return add_reformat;
    if (device.software->calls_cudnn_layers)
        return elementwise.kind == Kind::activation ? add_cudnn_activation : add_scalar;
    if (elementwise.kind == Kind::optimizer && elementwise.tensor_count > 1) return add_multi_tensor;
    if (device.software->generates_kernels) return add_vectorized;
    if (elementwise.kind == Kind::interpolation) return add_interpolation;
    if (elementwise.kind == Kind::concat) return add_batched_concat;
    const bool is_per_token = elementwise.kind == Kind::rope || elementwise.kind == Kind::gated_activation;
    if (is_per_token && elementwise.row_elements > 0) return add_token_rows;
    if (elementwise.access == Access::gather) return add_gather;
    if (elementwise.access != Access::contiguous) return add_indexed;
    return needs_scalar_cast(elementwise, device) ? add_cast : add_vectorized;
}

}  // namespace

void plan_elementwise(const Elementwise& elementwise, const Operator& op, const Device& device, Plan& plan) {
    select_elementwise_kernel(elementwise, device)(plan, elementwise, op, device);
}

void add_candidates(const Elementwise& elementwise, const Operator& op, const Device& device, PlanSelector& selector) {
    add_single_candidate("elementwise", selector, [&](Plan& plan) { plan_elementwise(elementwise, op, device, plan); });
}

}  // namespace layersim
