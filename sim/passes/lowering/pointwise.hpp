#pragma once

#include "models/op_cost.hpp"
#include "sim/passes/lowering_context.hpp"

namespace layersim::lowering {

struct PointwiseTraits {
    double flops = 1;  ///< For each output element; a division or an exponential takes several.
    Derivative derivative = Derivative::of_input;
    AutocastPolicy autocast = AutocastPolicy::promote;
};

constexpr PointwiseTraits get_pointwise_traits(PointwiseOp::Function function, bool has_two_tensors) {
    using enum PointwiseOp::Function;
    using enum Derivative;
    switch (function) {
        case relu: return {1, of_output};
        case tanh: return {kTanhFlops, of_output};
        case leaky_relu: return {2, of_output};
        case elu:
        case sigmoid:
        case sqrt: return {4, of_output};
        case relu6:
        case clamp: return {2};
        case prelu: return {2, product, AutocastPolicy::lower_precision};
        case hardsigmoid: return {3};
        case rope: return {kRopeFlops, linear};
        case hardswish: return {4};
        case silu: return {5};
        case gated_activation: return {kGatedActivationFlops};
        case gelu:
        case mish:
        case erf:
        case trig: return {kGeluFlops};
        case softplus: return {3, of_input, AutocastPolicy::fp32};
        case add:
        case sub: return {1, identity};
        case mul: return {1, has_two_tensors ? product : linear};
        case div: return has_two_tensors ? PointwiseTraits{kDivisionFlops, product} : PointwiseTraits{1, linear};
        case neg: return {1, linear};
        case pow: return {1, power, AutocastPolicy::fp32};
        case rsqrt:
        case exp: return {1, of_output, AutocastPolicy::fp32};
        case log: return {1, of_input, AutocastPolicy::fp32};
        case round:
        case compare:
        case logical: return {1, none};
        case cast: return {0, linear, AutocastPolicy::lower_precision};
        case quantize:
        case dequantize: return {2, linear};
        default: return {};
    }
}

constexpr Elementwise::Kind get_kernel_kind(PointwiseOp::Function function) {
    using Function = PointwiseOp::Function;
    using Kind = Elementwise::Kind;
    if (function == Function::rope) return Kind::rope;
    if (function == Function::gated_activation) return Kind::gated_activation;
    if (function == Function::cast) return Kind::copy;
    return is_activation(function) && function != Function::tanh ? Kind::activation : Kind::arithmetic;
}

/// Also writes the mask that the backward pass reads.
inline TensorId add_dropout(Program& program, TensorId input) {
    const TensorId output = program.add_elementwise_like(Derivative::of_output, {input});
    program.add_saved(program[input].elements, DataType::boolean);
    return output;
}

/// Hugging Face's `x * cos + cat(-x2, x1) * sin`.
inline TensorId decompose_rope(Program& program, TensorId input) {
    using enum Derivative;
    using Access = Elementwise::Access;
    const double elements = program[input].elements;
    const DataType type = program[input].type;
    const auto multiply_by_table = [&](TensorId factor) {
        return program.add_elementwise({elements, type, linear, {}, Access::broadcast}, {factor});
    };
    const TensorId cosine_term = multiply_by_table(input);
    const TensorId first_half = program.add_view(input, elements / 2, slice);
    const TensorId second_half = program.add_view(input, elements / 2, slice);
    const TensorId negated = program.add_elementwise({elements / 2, type, linear, {}, Access::strided}, {second_half});
    const TensorId rotated = program.add_elementwise(
        {elements, type, concat, Elementwise::Kind::concat, Access::strided, 0}, {negated, first_half});
    get_last_elementwise(program).tensor_count = 2;
    const TensorId sum = program.add_elementwise_like(identity, {cosine_term, multiply_by_table(rotated)});
    get_last_elementwise(program).access = Access::strided;
    return sum;
}

/// Hugging Face's `0.5 * x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * pow(x, 3))))`.
inline TensorId decompose_tanh_gelu(Program& program, TensorId input) {
    using enum Derivative;
    const auto add = [&](Derivative derivative, TensorIds reads) {
        return program.add_elementwise_like(derivative, reads);
    };
    const TensorId half = add(linear, {input});
    const TensorId cubic = add(linear, {add(power, {input})});
    const TensorId argument = add(linear, {add(identity, {input, cubic})});
    const TensorId gate = add(identity, {add(of_output, {argument})});
    return add(product, {half, gate});
}

inline TensorId lower(const PointwiseOp& op, LoweringContext& context) {
    using Function = PointwiseOp::Function;
    Program& program = context.program;
    const PassOptions& options = context.options;
    const Shape& shape = context.output_shape();
    const double elements = shape.elements();
    TensorId input = context.get_input();
    const PointwiseTraits traits = get_pointwise_traits(op.function, context.layer().inputs.size() > 1);
    const DataType type =
        op.in_place && !context.is_recorded ? program[input].type : context.get_output_type(traits.autocast);
    const bool is_no_op = (op.function == Function::dropout && !context.is_training && !context.is_recorded) ||
                          context.layer().free_in[options.layout] ||
                          (op.function == Function::cast && program[input].type == type);
    if (is_no_op) return program.add_view(input, elements, Derivative::identity);
    if (op.function == Function::dropout) return add_dropout(program, input);
    if (op.function == Function::gelu && options.decompositions.gelu) return decompose_tanh_gelu(program, input);
    if (op.function == Function::rope && options.decompositions.hugging_face) return decompose_rope(program, input);

    if (traits.autocast != AutocastPolicy::promote && op.function != Function::cast)
        input = context.add_autocast(input, type);
    // Before it overwrites an input that the backward pass needs, PyTorch saves a copy.
    const bool saves_copy = op.in_place && traits.derivative == Derivative::of_input && program[input].requires_grad;
    const bool in_place = op.in_place && !saves_copy && program[input].kind != MemoryKind::weights;
    std::vector<TensorId>& operands = context.collect_inputs();
    operands[0] = saves_copy ? program.add_copy(input, elements, Elementwise::Access::contiguous) : input;
    const TensorId output = program.add_elementwise(
        {elements, type, traits.derivative, get_kernel_kind(op.function), context.get_access(), traits.flops, in_place},
        operands);
    if (op.function >= Function::rope) get_last_elementwise(program).row_elements = shape.elements(2);
    program.instructions.back().channels_first = shape.rank() > 3 && context.get_layout() == Layout::nchw;
    return output;
}

}  // namespace layersim::lowering
