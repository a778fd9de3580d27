#pragma once

#include <concepts>
#include <utility>
#include <vector>

#include "sim/ir/program.hpp"

namespace layersim {

/// Collects edits to a program and applies them in one linear pass. Until `commit`, every instruction keeps its id,
/// so a pass can edit while it iterates over the original ids.
class ProgramEditor {
public:
    explicit ProgramEditor(Program& program)
        : program_(program), original_count_(static_cast<InstructionId>(program.instructions.size())) {}

    /// The position after the last original instruction.
    [[nodiscard]] InstructionId end() const { return original_count_; }

    /// Inserts the instructions that `build` adds to the program. Insertions at one position keep their order.
    void insert(InstructionId position, InstructionOrigin origin, const std::invocable auto& build) {
        const auto first = static_cast<InstructionId>(program_.instructions.size());
        const InstructionOrigin previous = std::exchange(program_.origin, origin);
        build();
        program_.origin = previous;
        insertions_.push_back({position, first, static_cast<InstructionId>(program_.instructions.size())});
    }
    /// The new instructions take the origin of the one that they replace.
    void replace(InstructionId id, const std::invocable auto& build) {
        insert(id, program_.instructions[id].origin, build);
        erase(id);
    }
    /// Instructions that were fused into the erased one launch their own kernels again.
    void erase(InstructionId id) { erased_.push_back(id); }

    /// Applies the edits, and renumbers every instruction id that the program stores.
    void commit();

private:
    /// The new instructions wait in [first, last), after the original ones.
    struct Insertion {
        InstructionId position;
        InstructionId first;
        InstructionId last;
    };

    Program& program_;
    InstructionId original_count_;
    std::vector<Insertion> insertions_;
    std::vector<InstructionId> erased_;
};

}  // namespace layersim
