#include <algorithm>
#include <tuple>
#include <utility>

#include "models/op_cost.hpp"
#include "sim/passes/passes.hpp"

// Fusion has two stages. The framework's rules put instructions into groups, each rooted at the instruction whose
// kernel it runs. Then each root's operator takes the traffic of the tensors that cross its group's boundary.

namespace layersim {
namespace {

/// Stands for the group of a tensor that more than one group reads.
constexpr InstructionId kMultipleGroups = kNone - 1;

bool is_gemm(const Instruction& instruction) { return instruction.launch.op.is<Convolution, Matmul>(); }

/// A compiler writes these kernels itself, and can fold anything elementwise into them.
bool is_generated(const Instruction& instruction) {
    return instruction.pointwise || instruction.launch.op.is<Normalization, Reduction, Pooling>();
}

bool moves_data(const Instruction& instruction) {
    const auto* elementwise = std::get_if<Elementwise>(&instruction.launch.op.descriptor);
    return elementwise != nullptr &&
           (elementwise->kind == Elementwise::Kind::concat || elementwise->access >= Elementwise::Access::strided);
}

class KernelFuser {
public:
    KernelFuser(Program& program, const Network& network, Fusion fusion)
        : program_(program), network_(network), fusion_(fusion), uses_(program.tensors.size()) {}

    void run() {
        for (const Instruction& instruction : program_.instructions) {
            if (instruction.is_view) continue;
            for (const TensorId id : program_.reads(instruction)) ++get_use(id).reader_count;
        }
        for (InstructionId id = 0; id < program_.instructions.size(); ++id) {
            if (!program_.instructions[id].is_view) assign_group(id);
        }
        update_root_operators();
    }

private:
    struct TensorUse {
        InstructionId writer = kNone;
        std::uint32_t reader_count = 0;
        InstructionId reading_group = kNone;
        InstructionId last_counted_for = kNone;
    };
    struct GroupBoundary {
        double read_bytes = 0;
        double write_bytes = 0;
        double flops = 0;
        double elements = 0;
        Elementwise::Access access = Elementwise::Access::contiguous;
        bool has_members = false;
    };

    TensorUse& get_use(TensorId id) { return uses_[program_[id].base]; }

    InstructionId find_root(InstructionId id) {
        while (program_.instructions[id].fused_into != kNone) {
            InstructionId& parent = program_.instructions[id].fused_into;
            if (program_.instructions[parent].fused_into != kNone) parent = program_.instructions[parent].fused_into;
            id = parent;
        }
        return id;
    }

    /// The group that wrote the tensor, if that is in the instruction's repeat region.
    InstructionId find_producer_group(TensorId id, const Instruction& instruction) {
        const InstructionId writer = get_use(id).writer;
        if (writer == kNone) return kNone;
        const InstructionOrigin& source = program_.instructions[writer].origin;
        // Fused into the forward pass, a recomputed tensor would be saved after all.
        const bool reruns_forward =
            instruction.origin.role == InstructionRole::recompute && source.pass == LayerPass::forward;
        return source.region == instruction.origin.region && !reruns_forward ? find_root(writer) : kNone;
    }

    [[nodiscard]] bool computes_function(const Instruction& instruction, PointwiseOp::Function function) const {
        const auto* op = network_[instruction.origin.layer].as<PointwiseOp>();
        return op != nullptr && op->function == function && instruction.origin.pass == LayerPass::forward &&
               instruction.origin.role == InstructionRole::primary;
    }

    bool can_fuse_into(const Instruction& instruction, const Instruction& root, TensorId intermediate) {
        const bool sole_reader =
            get_use(intermediate).reader_count == 1 && !program_[program_[intermediate].base].persistent;
        switch (fusion_) {
            case Fusion::add_relu:
                return sole_reader && computes_function(root, PointwiseOp::Function::add) &&
                       computes_function(instruction, PointwiseOp::Function::relu);
            case Fusion::epilogue:
                if (moves_data(instruction) || moves_data(root)) return false;
                return root.pointwise || (sole_reader && (is_gemm(root) || is_generated(root)));
            default: return is_generated(root);
        }
    }

    /// An elementwise instruction joins the group that wrote the last of its full-sized inputs.
    void join_producer(Instruction& instruction) {
        const double elements = program_[program_.writes(instruction)[0]].elements;
        TensorId latest = kNone;
        InstructionId latest_group = 0;
        for (const TensorId id : program_.reads(instruction)) {
            if (get_use(id).writer == kNone || is_inlined(id, instruction, elements)) continue;
            const InstructionId group = find_root(get_use(id).writer);
            if (latest == kNone || group > latest_group) std::tie(latest, latest_group) = std::pair(id, group);
        }
        if (latest == kNone || find_producer_group(latest, instruction) == kNone) return;
        const bool is_full_size =
            program_[latest].elements == elements && program_[program_[latest].base].elements == elements;
        if (is_full_size && can_fuse_into(instruction, program_.instructions[latest_group], latest))
            instruction.fused_into = latest_group;
    }

    /// A compiler computes a smaller elementwise input, such as a cast bias, inside the kernel that needs it.
    bool is_inlined(TensorId id, const Instruction& instruction, double elements) {
        return fusion_ == Fusion::compiler && program_[program_[id].base].elements < elements &&
               can_inline(id, instruction);
    }

    bool can_inline(TensorId id, const Instruction& instruction) {
        const InstructionId group = find_producer_group(id, instruction);
        if (group == kNone || !program_.instructions[group].pointwise) return false;
        // A norm's kernel also forms the residual sum before it, and stores that for its other readers.
        const bool stores_it =
            instruction.launch.op.is<Normalization>() && !instruction.pointwise && program_.reads(instruction)[0] == id;
        return get_use(id).reader_count == 1 || stores_it;
    }

    void assign_group(InstructionId id) {
        Instruction& instruction = program_.instructions[id];
        if (instruction.pointwise) join_producer(instruction);
        if (fusion_ == Fusion::compiler && is_generated(instruction)) {
            for (const TensorId source : program_.reads(instruction)) {
                if (!can_inline(source, instruction) || find_producer_group(source, instruction) == find_root(id))
                    continue;
                program_.instructions[find_producer_group(source, instruction)].fused_into = find_root(id);
            }
        }
        for (const TensorId written : program_.writes(instruction)) get_use(written).writer = id;
    }

    void update_root_operators() {
        std::vector<GroupBoundary> boundaries(program_.instructions.size());
        for (InstructionId id = 0; id < program_.instructions.size(); ++id) {
            if (!program_.instructions[id].is_view) count_reads(id, boundaries[find_root(id)]);
        }
        for (Tensor& tensor : program_.tensors) {
            const TensorUse& use = uses_[tensor.base];
            const bool is_internal =
                use.writer != kNone && use.reading_group == find_root(use.writer) && !program_[tensor.base].persistent;
            if (is_internal) tensor.materialized = false;
        }
        for (InstructionId id = 0; id < program_.instructions.size(); ++id) {
            if (program_.instructions[id].is_view) continue;
            for (const TensorId written : program_.writes(program_.instructions[id])) {
                if (program_[written].materialized) boundaries[find_root(id)].write_bytes += program_[written].bytes();
            }
        }
        for (const Tensor& tensor : program_.tensors) program_[tensor.storage].materialized |= tensor.materialized;
        for (InstructionId id = 0; id < program_.instructions.size(); ++id) {
            if (boundaries[id].has_members) update_root_operator(program_.instructions[id], boundaries[id]);
        }
    }

    void count_reads(InstructionId id, GroupBoundary& boundary) {
        Instruction& instruction = program_.instructions[id];
        const InstructionId group = find_root(id);
        const OpCost cost = compute_op_cost(instruction.launch.op);
        if (group != id) {
            instruction.fused_into = group;
            boundary.has_members = true;
            boundary.flops += cost.flops;
        }
        const auto* elementwise = std::get_if<Elementwise>(&instruction.launch.op.descriptor);
        if (elementwise != nullptr && elementwise->access == Elementwise::Access::transposed)
            boundary.access = elementwise->access;
        if (elementwise != nullptr && elementwise->access == Elementwise::Access::strided) {
            boundary.access = std::max(boundary.access, elementwise->access);
        }
        for (const TensorId source : program_.reads(instruction)) {
            TensorUse& use = get_use(source);
            use.reading_group = use.reading_group == kNone || use.reading_group == group ? group : kMultipleGroups;
            const bool from_outside = use.writer == kNone || find_root(use.writer) != group;
            const bool is_slice = program_[source].elements < program_[program_[source].base].elements;
            if (!from_outside || (std::exchange(use.last_counted_for, group) == group && !is_slice)) continue;
            // A gather reads only a part of its table, and a mixture of experts only some of its experts.
            boundary.read_bytes += std::min(std::max(cost.input_bytes, cost.weight_bytes), program_.read_bytes(source));
        }
        if (!program_.writes(instruction).empty()) {
            boundary.elements = std::max(boundary.elements, program_[program_.writes(instruction)[0]].elements);
        }
    }

    void update_root_operator(Instruction& root, const GroupBoundary& boundary) const {
        Operator& op = root.launch.op;
        if (root.pointwise) {
            const auto* unfused = std::get_if<Elementwise>(&op.descriptor);
            Elementwise elementwise{
                .kind = Elementwise::Kind::arithmetic,
                .access = boundary.access,
                .elements = boundary.elements,
                .flops_per_element = (compute_op_cost(op).flops + boundary.flops) / std::max(1.0, boundary.elements),
                .read_bytes = boundary.read_bytes,
                .write_bytes = boundary.write_bytes};
            elementwise.in_place = unfused != nullptr && unfused->in_place;
            op.descriptor = elementwise;
            return;
        }
        const double crossing_bytes = boundary.read_bytes + boundary.write_bytes;
        // With the casts around it folded in, an fp32 kernel moves 16-bit values.
        if (!is_gemm(root) && op.type == DataType::fp32 && crossing_bytes < compute_op_cost(op).bytes()) {
            op.type = DataType::fp16;
        }
        op.epilogue = {boundary.flops, std::max(0.0, crossing_bytes - compute_op_cost(op).bytes())};
    }

    Program& program_;
    const Network& network_;
    Fusion fusion_;
    std::vector<TensorUse> uses_;
};

}  // namespace

void fuse_kernels(Program& program, const PassContext& context) {
    if (context.options.fusion != Fusion::none) KernelFuser(program, context.network, context.options.fusion).run();
}

}  // namespace layersim
