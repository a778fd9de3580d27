#include "sim/passes/passes.hpp"

namespace layersim {
namespace {

/// One kernel over all the weights. It overwrites one of the tensors that it reads unless it has a `temporary`.
struct UpdateKernel {
    double tensors_read = 1;
    double tensors_written = 1;
    double flops = 1;
    bool temporary = false;
};

// SGD has momentum. PyTorch's default runs each optimizer as several operators: mul_, add_, add_ for SGD, and
// lerp_, mul_, addcmul_, sqrt, div_, add_, addcdiv_ for Adam.
constexpr auto kSgdUpdates = std::to_array<UpdateKernel>({{1, 1, 1}, {2, 1, 1}, {2, 1, 2}});
constexpr auto kAdamUpdates =
    std::to_array<UpdateKernel>({{2, 1, 3}, {1, 1, 1}, {2, 1, 3}, {1, 1, 1, true}, {1, 1, 1}, {1, 1, 1}, {3, 1, 3}});
constexpr auto kFusedSgd = std::to_array<UpdateKernel>({{3, 2, 4}});
constexpr auto kFusedAdam = std::to_array<UpdateKernel>({{4, 3, 13}});

std::span<const UpdateKernel> get_update_kernels(Optimizer optimizer, bool fused) {
    if (optimizer == Optimizer::sgd) return fused ? std::span<const UpdateKernel>(kFusedSgd) : kSgdUpdates;
    return fused ? std::span<const UpdateKernel>(kFusedAdam) : kAdamUpdates;
}

/// With no optimizer nothing clears the gradients, so PyTorch adds each step's to the earlier ones.
void add_accumulation(Program& program, double elements, DataType type) {
    program.origin = {.layer = program.origin.layer, .pass = LayerPass::backward, .role = InstructionRole::accumulate};
    // The sums are live for the whole step, and each new gradient only until it is added.
    program.add_persistent(elements, type, MemoryKind::gradients);
    for (const ParameterGradient& entry : program.gradients) {
        program[program[entry.gradient].base].persistent = false;
        program[program[entry.gradient].storage].copies = 1;
    }
    const double bytes = elements * get_element_bytes(type);
    const Elementwise sum{.elements = elements, .read_bytes = 2 * bytes, .write_bytes = bytes, .in_place = true};
    program.add({.descriptor = sum, .type = type}, Derivative::none, {}, {});
}

}  // namespace

void add_optimizer_step(Program& program, const PassContext& context) {
    if (program.gradients.empty() || context.network.info().recorded_step) return;
    const PassOptions& options = context.options;
    double elements = 0;
    double tensor_count = 0;
    for (const ParameterGradient& gradient : program.gradients) {
        const Tensor& parameter = program[gradient.parameter];
        elements += parameter.elements * parameter.copies;
        tensor_count += parameter.copies;
    }
    const DataType type = options.numerics.weights;
    if (options.optimizer == Optimizer::none) {
        if (options.framework->accumulates_gradients) add_accumulation(program, elements, type);
        return;
    }
    const bool multi_tensor = options.framework->has_multi_tensor_optimizer;
    program.origin = {.layer = program.origin.layer, .pass = LayerPass::optimizer, .role = InstructionRole::optimizer};
    const double iteration_count = multi_tensor ? 1 : tensor_count;
    program.origin.region = program.add_loop_region(iteration_count);
    const double moment_count = options.optimizer == Optimizer::adam ? 2 : 1;
    const TensorId state = program.add_persistent(moment_count * elements, type, MemoryKind::optimizer);

    const double kernel_elements = elements / iteration_count;
    const double kernel_bytes = kernel_elements * get_element_bytes(type);
    TensorId operand = state;
    for (const UpdateKernel& update : get_update_kernels(options.optimizer, options.framework->has_fused_optimizer)) {
        Elementwise kernel{multi_tensor ? Elementwise::Kind::optimizer : Elementwise::Kind::arithmetic,
                           Elementwise::Access::contiguous,
                           kernel_elements,
                           update.flops,
                           update.tensors_read * kernel_bytes,
                           update.tensors_written * kernel_bytes,
                           multi_tensor ? tensor_count : 1};
        kernel.in_place = !update.temporary;
        const TensorId result =
            update.temporary ? program.add_tensor(kernel_elements, type, MemoryKind::optimizer) : operand;
        program.add({.descriptor = kernel, .type = type}, Derivative::none, {operand}, {result});
        operand = result;
    }
}

}  // namespace layersim
