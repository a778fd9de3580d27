#include <algorithm>
#include <vector>

#include "sim/graph/parameters.hpp"
#include "sim/passes/passes.hpp"
#include "sim/support/error.hpp"

// A profiler's trace lists the kernels of a backward pass, but neither its parameter gradients nor its streams.

namespace layersim {
namespace {

bool is_backward(const Instruction& instruction) {
    return instruction.origin.pass != LayerPass::forward && instruction.origin.pass != LayerPass::optimizer;
}

/// DDP and FSDP reduce flat buckets of gradients, and do not wait for them until the optimizer runs.
bool reduces_gradient_bucket(const Instruction& instruction, const PassContext& context) {
    const auto* collective = std::get_if<Collective>(&instruction.launch.op.descriptor);
    return collective != nullptr && is_backward(instruction) && context.shapes[instruction.origin.layer].rank() == 1 &&
           (collective->kind == Collective::Kind::all_reduce || collective->kind == Collective::Kind::reduce_scatter);
}

/// Under autocast a layer reads a 16-bit copy of its weight, while the gradient has the type of the fp32 original.
DataType find_gradient_type(const Program& program, const Network& network) {
    double largest_elements = 0;
    for (LayerId id = 0; id < network.size(); ++id) {
        largest_elements = std::max(largest_elements, count_parameters(network, id).weights);
    }
    DataType widest = DataType::fp16;
    for (const Tensor& tensor : program.tensors) {
        if (tensor.kind != MemoryKind::weights || tensor.elements != largest_elements) continue;
        if (get_element_bytes(tensor.type) > get_element_bytes(widest)) widest = tensor.type;
    }
    return widest;
}

/// A layer's gradients are taken to be ready once the backward pass has done the fraction of its FLOPs that the forward
/// pass did from that layer on.
void list_gradients(Program& program, const Network& network) {
    const std::vector<Instruction>& instructions = program.instructions;
    const auto backward_first = std::ranges::find_if(instructions, is_backward) - instructions.begin();
    const auto backward_end = std::ranges::find_last_if(instructions, is_backward).begin() - instructions.begin() + 1;
    std::vector<double> flops_before{0};
    for (const Instruction& instruction : instructions) flops_before.push_back(flops_before.back() + instruction.flops);
    const double forward_flops = flops_before[backward_first];
    const double backward_flops = flops_before[backward_end] - forward_flops;

    const DataType type = find_gradient_type(program, network);
    for (LayerId id = network.size(); id-- > 0;) {
        const double elements = count_parameters(network, id).trainable_count() * network[id].count;
        if (elements == 0 || network[id].shares_weights) continue;
        const auto is_earlier = [&](const Instruction& instruction) { return instruction.origin.layer < id; };
        auto position = std::ranges::partition_point(instructions, is_earlier) - instructions.begin();
        if (position <= backward_first) {
            const double later_fraction = 1 - flops_before[position] / std::max(1.0, forward_flops);
            position = std::lower_bound(flops_before.begin() + backward_first, flops_before.begin() + backward_end,
                                        forward_flops + later_fraction * backward_flops) -
                       flops_before.begin();
        }
        const TensorId gradient = program.add_tensor(elements, type, MemoryKind::gradients);
        program[gradient].materialized = false;  // The recorded kernels' outputs already count it.
        program.gradients.push_back({gradient, gradient, id, kRootRegion, static_cast<InstructionId>(position)});
    }
    std::ranges::stable_sort(program.gradients, {}, &ParameterGradient::ready_before);
}

}  // namespace

void recover_recorded_parallelism(Program& program, const PassContext& context) {
    if (!context.network.info().recorded_step) return;
    const double gpu_count = context.options.data_parallel;
    for (Instruction& instruction : program.instructions) {
        if (!instruction.launch.op.is<Collective>()) continue;
        if (gpu_count > 1) {
            throw InputError(
                "--data-parallel {} needs a trace of one GPU, but '{}' already has the collective '{}'; leave it out",
                gpu_count, make_excerpt(context.network.info().name),
                make_excerpt(context.network[instruction.origin.layer].name));
        }
        if (reduces_gradient_bucket(instruction, context)) instruction.launch.stream = StreamKind::communication;
    }
    if (gpu_count == 1 || std::ranges::none_of(program.instructions, is_backward)) return;
    list_gradients(program, context.network);
    if (program.gradients.empty()) {
        throw InputError(
            "--data-parallel {} needs the parameters' sizes, which trace '{}' does not show; record its forward pass "
            "too, or use layersim.from_torch",
            gpu_count, make_excerpt(context.network.info().name));
    }
}

}  // namespace layersim
