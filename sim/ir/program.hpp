#pragma once

#include <algorithm>
#include <vector>

#include "sim/ir/instruction.hpp"

namespace layersim {

/// Instructions that are listed once and execute several times. The backward pass re-enters the forward pass's regions.
struct RepeatRegion {
    /// Identical blocks, each with its own weights and saved activations, such as a transformer's layers.
    double block_count = 1;
    /// Iterations that divide the work on the same tensors between them, such as the time steps of an LSTM.
    double iteration_count = 1;
    /// The region that repeats the blocks: this one, or the one that encloses this loop.
    RegionId block_region = kRootRegion;
};

/// A trainable tensor and its gradient.
struct ParameterGradient {
    TensorId parameter = kNone;
    TensorId gradient = kNone;
    LayerId layer = 0;  ///< Whose backward pass completes the gradient.
    RegionId block_region = kRootRegion;
    InstructionId ready_before = kNone;  ///< The first instruction after that backward pass.
};

/// An elementwise kernel to add. Its memory traffic follows from its tensors.
struct ElementwiseSpec {
    double elements = 0;
    DataType type = DataType::fp32;
    Derivative derivative = Derivative::none;
    Elementwise::Kind kind = Elementwise::Kind::arithmetic;
    Elementwise::Access access = Elementwise::Access::contiguous;
    double flops_per_element = 1;
    bool in_place = false;  ///< It overwrites the first tensor read.
};

/// What one step executes: instructions in execution order, and the tensors between them.
/// The `add` methods append; `ProgramEditor` inserts, replaces and erases.
class Program {
public:
    std::vector<Instruction> instructions;
    std::vector<Tensor> tensors;
    std::vector<TensorId> losses;              ///< Where the backward pass starts.
    std::vector<ParameterGradient> gradients;  ///< In the order in which the backward pass completes them.
    InstructionOrigin origin;                  ///< Of the instructions that are added next.

    /// Empties the program and retains its capacity.
    void clear();

    /// A top-level region. One block needs none, and gives `kRootRegion`.
    RegionId add_block_region(double block_count);
    /// A region inside that of `origin`, which is the result for one iteration.
    RegionId add_loop_region(double iteration_count);
    [[nodiscard]] const RepeatRegion& get_region(const InstructionOrigin& of) const { return regions_[of.region]; }

    TensorId add_tensor(double elements, DataType type, MemoryKind kind = MemoryKind::activations);
    /// A tensor that exists before the step and after it.
    TensorId add_persistent(double elements, DataType type, MemoryKind kind);
    /// A view of a tensor's memory that takes no instruction.
    TensorId add_alias(TensorId source, double elements);

    /// Its outputs require a gradient if any input does. The reference is valid until the next instruction is added.
    Instruction& add(const Operator& op, Derivative derivative, TensorIds reads, TensorIds writes);
    /// An instruction with no operator.
    Instruction& add_instruction(Derivative derivative, TensorIds reads, TensorIds writes);
    TensorId add_view(TensorId source, double elements, Derivative derivative);
    TensorId add_elementwise(const ElementwiseSpec& spec, TensorIds reads);
    /// The output has the size and type of the first tensor read.
    TensorId add_elementwise_like(Derivative derivative, TensorIds reads);
    TensorId add_copy(TensorId source, double elements, Elementwise::Access access);
    /// Returns `source` where that already has the type.
    TensorId add_cast(TensorId source, DataType type);
    TensorId add_zeros(double elements, DataType type);
    TensorId add_reduction(const Reduction& reduction, TensorId source, DataType type);
    /// Adds an input to the last instruction, which must have one output.
    void add_read(TensorId source);
    /// Adds an output to the last instruction, such as a mask that its backward pass needs.
    TensorId add_saved(double elements, DataType type);

    [[nodiscard]] TensorIds reads(const Instruction& instruction) const {
        return {operands_.data() + instruction.first_operand, instruction.read_count};
    }
    [[nodiscard]] TensorIds writes(const Instruction& instruction) const {
        return {operands_.data() + instruction.first_operand + instruction.read_count, instruction.write_count};
    }
    [[nodiscard]] TensorIds operands(const Instruction& instruction) const {
        return {operands_.data() + instruction.first_operand, instruction.read_count + instruction.write_count};
    }
    /// For a pass that redirects an instruction to other tensors.
    std::span<TensorId> mutable_operands(const Instruction& instruction) {
        return {operands_.data() + instruction.first_operand, instruction.read_count + instruction.write_count};
    }
    /// A broadcast view is larger than the memory behind it.
    [[nodiscard]] double read_bytes(TensorId id) const {
        return std::min(tensors[id].bytes(), tensors[tensors[id].base].bytes());
    }
    Tensor& operator[](TensorId id) { return tensors[id]; }
    const Tensor& operator[](TensorId id) const { return tensors[id]; }

private:
    std::vector<TensorId> operands_;
    std::vector<RepeatRegion> regions_{RepeatRegion{}};
};

/// The descriptor of the last instruction, which must be elementwise.
inline Elementwise& get_last_elementwise(Program& program) {
    return std::get<Elementwise>(program.instructions.back().launch.op.descriptor);
}

}  // namespace layersim
