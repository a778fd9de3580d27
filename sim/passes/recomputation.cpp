#include <algorithm>
#include <ranges>
#include <vector>

#include "sim/ir/program_editor.hpp"
#include "sim/passes/checkpoint_segments.hpp"
#include "sim/passes/passes.hpp"

// Activation checkpointing, as torch.utils.checkpoint does it with use_reentrant=False. A segment saves only its
// inputs. Its backward pass first reruns its forward instructions, as far as the last tensor that a gradient needs.

namespace layersim {
namespace {

struct InstructionRange {
    InstructionId first = kNone;
    InstructionId last = 0;

    [[nodiscard]] auto ids() const { return std::views::iota(std::min(first, last), last); }
};

struct SegmentInstructions {
    InstructionRange forward;
    InstructionRange backward;
};

std::vector<SegmentInstructions> find_segment_instructions(const Program& program,
                                                           std::span<const std::uint32_t> layer_segments) {
    std::vector<SegmentInstructions> segments(std::ranges::max(layer_segments));
    for (InstructionId id = 0; id < program.instructions.size(); ++id) {
        const InstructionOrigin& origin = program.instructions[id].origin;
        if (layer_segments[origin.layer] == kNoSegment || origin.role == InstructionRole::loss) continue;
        SegmentInstructions& segment = segments[layer_segments[origin.layer] - 1];
        InstructionRange& range = origin.pass == LayerPass::forward ? segment.forward : segment.backward;
        range = {std::min(range.first, id), id + 1};
    }
    return segments;
}

class Recomputer {
public:
    explicit Recomputer(Program& program)
        : program_(program),
          editor_(program),
          writers_(program.tensors.size(), kNone),
          recomputed_(program.tensors.size(), kNone) {
        for (InstructionId id = 0; id < editor_.end(); ++id) {
            for (const TensorId output : program.writes(program.instructions[id])) writers_[output] = id;
        }
    }

    /// The last segment comes first, so that each reads the original outputs of those before it.
    void run(std::span<const SegmentInstructions> segments) {
        for (const SegmentInstructions& segment : std::views::reverse(segments)) recompute_segment(segment);
        editor_.commit();
    }

private:
    void recompute_segment(const SegmentInstructions& segment) {
        inputs_.clear();
        const InstructionRange rerun = find_rerun_range(segment);
        for (const InstructionId id : rerun.ids()) {
            InstructionOrigin origin = program_.instructions[id].origin;
            origin.pass = LayerPass::backward;
            origin.role = InstructionRole::recompute;
            editor_.insert(segment.backward.first, origin, [&] { add_rerun(program_.instructions[id]); });
        }
        for (const InstructionId id : segment.backward.ids()) {
            for (TensorId& operand : program_.mutable_operands(program_.instructions[id])) {
                operand = get_recomputed(operand);
            }
        }
        if (!inputs_.empty()) retain_inputs(segment);
    }

    [[nodiscard]] InstructionRange find_rerun_range(const SegmentInstructions& segment) const {
        InstructionRange rerun{.first = segment.forward.first};
        for (const InstructionId id : segment.backward.ids()) {
            for (const TensorId input : program_.reads(program_.instructions[id])) {
                if (writers_[input] < segment.forward.last) rerun.last = std::max(rerun.last, writers_[input] + 1);
            }
        }
        return rerun;
    }

    [[nodiscard]] TensorId get_recomputed(TensorId id) const { return recomputed_[id] != kNone ? recomputed_[id] : id; }

    /// Takes a copy of the instruction, because the program grows.
    void add_rerun(Instruction original) {
        std::vector<TensorId> reads;
        for (const TensorId input : program_.reads(original)) {
            reads.push_back(get_recomputed(input));
            if (reads.back() == input) inputs_.push_back(input);
        }
        std::vector<TensorId> writes;
        for (const TensorId output : program_.writes(original)) {
            Tensor tensor = program_[output];
            writes.push_back(recomputed_[output] = static_cast<TensorId>(program_.tensors.size()));
            tensor.base = get_recomputed(tensor.base);
            tensor.storage = get_recomputed(tensor.storage);
            tensor.persistent = false;
            program_.tensors.push_back(tensor);
        }
        Instruction& rerun = program_.add_instruction(Derivative::none, reads, writes);
        original.first_operand = rerun.first_operand;
        original.origin = rerun.origin;
        rerun = original;
    }

    /// The inputs stay live until the segment's backward pass ends.
    void retain_inputs(const SegmentInstructions& segment) {
        if (const TensorId output = find_carried_output(segment); output != kNone) inputs_.push_back(output);
        const InstructionId last = segment.backward.last - 1;
        editor_.insert(last, program_.instructions[last].origin,
                       [&] { program_.add_instruction(Derivative::none, inputs_, {}); });
    }

    /// Where the segment reads the input of a repeated block, each later block saves the output of the one before it.
    /// Returns that output, or `kNone`.
    [[nodiscard]] TensorId find_carried_output(const SegmentInstructions& segment) const {
        const auto get_block_region = [&](InstructionId id) {
            return program_.get_region(program_.instructions[id].origin).block_region;
        };
        const RegionId region = get_block_region(segment.forward.first);
        if (region == kRootRegion) return kNone;
        InstructionId last = segment.forward.last - 1;
        while (get_block_region(last + 1) == region &&
               program_.instructions[last + 1].origin.pass == LayerPass::forward) {
            ++last;
        }
        const TensorIds outputs = program_.writes(program_.instructions[last]);
        const auto is_block_input = [&](TensorId input) {
            const InstructionId writer = writers_[program_[input].base];
            return program_[input].kind == MemoryKind::activations &&
                   program_[input].elements == program_[outputs[0]].elements &&
                   (writer == kNone || get_block_region(writer) != region);
        };
        return !outputs.empty() && std::ranges::any_of(inputs_, is_block_input) ? outputs[0] : kNone;
    }

    Program& program_;
    ProgramEditor editor_;
    std::vector<InstructionId> writers_;
    std::vector<TensorId> recomputed_;  ///< For each original tensor, the one that the rerun writes.
    std::vector<TensorId> inputs_;      ///< That the current segment's rerun reads from outside it.
};

}  // namespace

void add_recomputation(Program& program, const PassContext& context) {
    if (program.losses.empty()) return;
    const auto layer_segments = select_checkpoint_segments(context.network, context.options.activation_checkpointing);
    const auto segments = find_segment_instructions(program, layer_segments);
    if (!segments.empty()) Recomputer(program).run(segments);
}

}  // namespace layersim
