#include "sim/ir/program.hpp"

#include "models/op_cost.hpp"

namespace layersim {

void Program::clear() {
    instructions.clear();
    tensors.clear();
    losses.clear();
    gradients.clear();
    regions_.resize(1);
    operands_.clear();
    origin = {};
}

RegionId Program::add_block_region(double block_count) {
    if (block_count == 1) return kRootRegion;
    const auto id = static_cast<RegionId>(regions_.size());
    regions_.push_back({.block_count = block_count, .block_region = id});
    return id;
}

RegionId Program::add_loop_region(double iteration_count) {
    if (iteration_count == 1) return origin.region;
    RepeatRegion loop = get_region(origin);
    loop.iteration_count *= iteration_count;
    regions_.push_back(loop);
    return static_cast<RegionId>(regions_.size() - 1);
}

TensorId Program::add_tensor(double elements, DataType type, MemoryKind kind) {
    const auto id = static_cast<TensorId>(tensors.size());
    tensors.push_back({.elements = elements, .base = id, .storage = id, .type = type, .kind = kind});
    return id;
}

TensorId Program::add_persistent(double elements, DataType type, MemoryKind kind) {
    const TensorId id = add_tensor(elements, type, kind);
    tensors[id].persistent = true;
    tensors[id].copies = get_region(origin).block_count;
    return id;
}

TensorId Program::add_alias(TensorId source, double elements) {
    Tensor alias = tensors[source];
    alias.elements = elements;
    alias.persistent = false;
    tensors.push_back(alias);
    return static_cast<TensorId>(tensors.size() - 1);
}

Instruction& Program::add_instruction(Derivative derivative, TensorIds reads, TensorIds writes) {
    Instruction& instruction = instructions.emplace_back();
    instruction.launch.count = get_region(origin).block_count * get_region(origin).iteration_count;
    instruction.launch.region = origin.region;
    instruction.origin = origin;
    instruction.derivative = derivative;
    instruction.first_operand = static_cast<std::uint32_t>(operands_.size());
    instruction.read_count = static_cast<std::uint32_t>(reads.size());
    instruction.write_count = static_cast<std::uint32_t>(writes.size());
    bool requires_grad = false;
    for (const TensorId id : reads) {
        operands_.push_back(id);
        requires_grad |= tensors[id].requires_grad;
    }
    for (const TensorId id : writes) {
        operands_.push_back(id);
        tensors[id].requires_grad =
            requires_grad && derivative != Derivative::none && !is_index_or_mask(tensors[id].type);
    }
    return instruction;
}

Instruction& Program::add(const Operator& op, Derivative derivative, TensorIds reads, TensorIds writes) {
    Instruction& instruction = add_instruction(derivative, reads, writes);
    instruction.launch.op = op;
    instruction.is_view = false;
    instruction.flops = compute_op_cost(op).flops;
    return instruction;
}

TensorId Program::add_view(TensorId source, double elements, Derivative derivative) {
    const TensorId view = add_alias(source, elements);
    add_instruction(derivative, {source}, {view});
    return view;
}

TensorId Program::add_elementwise(const ElementwiseSpec& spec, TensorIds reads) {
    const TensorId output = add_tensor(spec.elements, spec.type);
    const bool in_place = spec.in_place && tensors[reads[0]].bytes() == tensors[output].bytes();
    if (in_place) tensors[output].storage = tensors[reads[0]].storage;

    const double iteration_fraction = 1 / get_region(origin).iteration_count;
    const bool matches_elements =
        spec.kind == Elementwise::Kind::arithmetic || spec.kind == Elementwise::Kind::activation;
    Instruction& instruction = add_instruction(spec.derivative, reads, {output});
    auto& elementwise = std::get<Elementwise>(instruction.launch.op.descriptor);
    elementwise.kind = spec.kind;
    elementwise.access = spec.access;
    elementwise.elements = spec.elements * iteration_fraction;
    elementwise.flops_per_element = spec.flops_per_element;
    elementwise.write_bytes = tensors[output].bytes() * iteration_fraction;
    elementwise.in_place = in_place;
    for (const TensorId id : reads) {
        elementwise.read_bytes += read_bytes(id) * iteration_fraction;
        if (matches_elements && elementwise.access == Elementwise::Access::contiguous &&
            tensors[tensors[id].base].elements < spec.elements) {
            elementwise.access = Elementwise::Access::broadcast;
        }
    }
    instruction.launch.op.type = spec.type;
    instruction.is_view = false;
    instruction.pointwise = true;
    instruction.flops = elementwise.elements * elementwise.flops_per_element;
    return output;
}

TensorId Program::add_elementwise_like(Derivative derivative, TensorIds reads) {
    return add_elementwise({tensors[reads[0]].elements, tensors[reads[0]].type, derivative}, reads);
}

TensorId Program::add_copy(TensorId source, double elements, Elementwise::Access access) {
    return add_elementwise({elements, tensors[source].type, Derivative::identity, Elementwise::Kind::copy, access, 0},
                           {source});
}

TensorId Program::add_cast(TensorId source, DataType type) {
    if (tensors[source].type == type) return source;
    return add_elementwise({.elements = tensors[source].elements,
                            .type = type,
                            .derivative = Derivative::linear,
                            .kind = Elementwise::Kind::copy,
                            .flops_per_element = 0},
                           {source});
}

TensorId Program::add_zeros(double elements, DataType type) {
    return add_elementwise(
        {.elements = elements, .type = type, .kind = Elementwise::Kind::copy, .flops_per_element = 0}, {});
}

TensorId Program::add_reduction(const Reduction& reduction, TensorId source, DataType type) {
    const TensorId output = add_tensor(reduction.outer * reduction.inner, type);
    add({.descriptor = reduction, .type = tensors[source].type}, Derivative::linear, {source}, {output});
    return output;
}

void Program::add_read(TensorId source) {
    tensors[operands_.back()].requires_grad |= tensors[source].requires_grad;
    operands_.insert(operands_.end() - 1, source);
    ++instructions.back().read_count;
}

TensorId Program::add_saved(double elements, DataType type) {
    const TensorId saved = add_tensor(elements, type);
    operands_.push_back(saved);
    ++instructions.back().write_count;
    if (auto* elementwise = std::get_if<Elementwise>(&instructions.back().launch.op.descriptor))
        elementwise->write_bytes += tensors[saved].bytes();
    return saved;
}

}  // namespace layersim
