#include "sim/walk/dependencies.hpp"

#include <algorithm>
#include <vector>

#include "models/schedule/scheduler.hpp"

namespace layersim {
namespace {

bool uses_communication_stream(const Instruction& instruction) {
    return instruction.launch.stream == StreamKind::communication;
}

/// These work on all parameters or gradients at once, which are not listed as their operands.
bool is_barrier(const Instruction& instruction) {
    return instruction.origin.role == InstructionRole::optimizer ||
           instruction.origin.role == InstructionRole::all_reduce || instruction.write_count == 0;
}

/// An elided concatenation has no kernel, yet its readers wait for all of its inputs.
bool creates_tensor(const Program& program, const Instruction& instruction) {
    return std::ranges::any_of(program.writes(instruction), [&](TensorId id) { return program[id].base == id; });
}

}  // namespace

std::shared_ptr<const DependencyGraph> build_dependency_graph(const Program& program, int compute_stream_count) {
    if (compute_stream_count == 1 && std::ranges::none_of(program.instructions, uses_communication_stream)) return {};

    const auto instruction_count = static_cast<InstructionId>(program.instructions.size());
    std::vector<InstructionId> writers(program.tensors.size(), kNone);
    std::vector<Dependency> dependencies;
    std::vector<VertexId> barriers;
    InstructionId last_compute = kNone;
    InstructionId last_communication = kNone;
    for (InstructionId id = 0; id < instruction_count; ++id) {
        const Instruction& instruction = program.instructions[id];
        if (instruction.is_view && !creates_tensor(program, instruction)) continue;
        const auto depend_on = [&](InstructionId producer) {
            if (producer != kNone) dependencies.push_back({.consumer = id, .producer = producer});
        };
        if (is_barrier(instruction)) barriers.push_back(id);
        for (const TensorId input : program.reads(instruction)) depend_on(writers[program[input].base]);
        // As in ProcessGroupNCCL, a collective waits for the stream that issues it. The optimizer waits for them all.
        if (uses_communication_stream(instruction)) {
            depend_on(last_compute);
            last_communication = id;
        } else if (instruction.launches_kernel()) {
            last_compute = id;
            if (instruction.origin.pass == LayerPass::optimizer) depend_on(last_communication);
        }
        for (const TensorId output : program.writes(instruction)) writers[program[output].base] = id;
    }
    return make_dependency_graph(instruction_count, dependencies, barriers);
}

}  // namespace layersim
