#include "sim/ir/program_editor.hpp"

#include <algorithm>

namespace layersim {

void ProgramEditor::commit() {
    std::ranges::stable_sort(insertions_, {}, &Insertion::position);
    std::ranges::sort(erased_);

    std::vector<Instruction> edited;
    edited.reserve(program_.instructions.size());
    std::vector<InstructionId> new_ids(program_.instructions.size(), kNone);
    std::vector<InstructionId> new_positions(original_count_ + 1);  // Before anything that is inserted there.
    const auto append = [&](InstructionId id) {
        new_ids[id] = static_cast<InstructionId>(edited.size());
        edited.push_back(program_.instructions[id]);
    };
    auto insertion = insertions_.begin();
    for (InstructionId position = 0; position <= original_count_; ++position) {
        new_positions[position] = static_cast<InstructionId>(edited.size());
        for (; insertion != insertions_.end() && insertion->position == position; ++insertion) {
            for (InstructionId id = insertion->first; id < insertion->last; ++id) append(id);
        }
        if (position < original_count_ && !std::ranges::binary_search(erased_, position)) append(position);
    }

    for (Instruction& instruction : edited) {
        if (instruction.fused_into != kNone) instruction.fused_into = new_ids[instruction.fused_into];
    }
    for (ParameterGradient& gradient : program_.gradients) gradient.ready_before = new_positions[gradient.ready_before];
    program_.instructions = std::move(edited);
    original_count_ = static_cast<InstructionId>(program_.instructions.size());
    insertions_.clear();
    erased_.clear();
}

}  // namespace layersim
