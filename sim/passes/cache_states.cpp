#include <vector>

#include "sim/passes/passes.hpp"

namespace layersim {

/// An instruction's first input is in the L2 if fewer bytes than the L2 holds have been written since its last access.
void assign_cache_states(Program& program, const PassContext& context) {
    const double l2_bytes = context.options.l2_bytes;
    std::vector<double> accessed_at_bytes(program.tensors.size(), -l2_bytes);
    double written_bytes = 0;
    for (Instruction& instruction : program.instructions) {
        if (instruction.is_view) continue;
        const TensorIds reads = program.reads(instruction);
        CacheState& cache = instruction.launch.op.cache;
        const bool hits = !reads.empty() && written_bytes - accessed_at_bytes[program[reads[0]].storage] < l2_bytes;
        cache = hits ? CacheState::produced : CacheState::cold;
        if (program.get_region(instruction.origin).iteration_count > 1 &&
            instruction.origin.role != InstructionRole::optimizer) {
            cache = CacheState::repeated;
        }
        for (const TensorId id : reads) accessed_at_bytes[program[id].storage] = written_bytes;
        for (const TensorId id : program.writes(instruction)) {
            if (program[id].materialized) written_bytes += program[id].bytes();
            accessed_at_bytes[program[id].storage] = written_bytes;
        }
    }
}

}  // namespace layersim
