#pragma once

#include "sim/graph/operator_interface.hpp"
#include "sim/graph/stride_context.hpp"

namespace layersim {

/// Computes each output element from the matching element of each input. Inputs broadcast; a binary function with one
/// input has a scalar as its other operand.
struct PointwiseOp {
    enum class Function : std::uint8_t {
        // Activations.
        relu,
        relu6,
        leaky_relu,
        prelu,
        elu,
        gelu,
        silu,
        mish,
        softplus,
        sigmoid,
        tanh,
        hardswish,
        hardsigmoid,
        // Arithmetic.
        add,
        sub,
        mul,
        div,
        pow,
        neg,
        abs,
        sqrt,
        rsqrt,
        exp,
        log,
        erf,
        trig,
        round,
        clamp,
        min,
        max,
        compare,
        logical,
        where,
        // These convert to the layer's `dtype`.
        cast,
        quantize,
        dequantize,
        dropout,           ///< The identity in inference.
        rope,              ///< Has its first input's shape; other inputs are tables.
        gated_activation,  ///< activation(a) * b. A single input has both, as the halves of its last axis.
    };

    Function function = Function::relu;
    bool in_place = false;  ///< Overwrites its first input.

    static constexpr auto kKindMember = &PointwiseOp::function;
    // clang-format off
    static constexpr auto kTypeNames = std::to_array<std::string_view>({
        "relu", "relu6", "leaky_relu", "prelu", "elu", "gelu", "silu", "mish", "softplus", "sigmoid", "tanh",
        "hardswish", "hardsigmoid", "add", "sub", "mul", "div", "pow", "neg", "abs", "sqrt", "rsqrt", "exp", "log",
        "erf", "trig", "round", "clamp", "min", "max", "compare", "logical", "where", "cast", "quantize", "dequantize",
        "dropout", "rope", "gated_activation"});
    // clang-format on

    void visit_fields(auto& field) { field("in_place", in_place); }

    static ExplicitShapeRole get_explicit_shape_role() { return ExplicitShapeRole::override; }

    [[nodiscard]] Shape infer_shape(const ShapeContext& context) const {
        Shape output = context.get_input();
        if (function == Function::rope || function == Function::prelu) return output;
        if (function == Function::gated_activation && context.input_count() == 1) {
            if (output[output.normalize_axis(-1)] % 2 != 0) {
                throw InputError("the last axis of input shape {} must have an even size", to_string(output));
            }
            output.back() /= 2;
        }
        for (std::size_t index = 1; index < context.input_count(); ++index) {
            output = broadcast_shapes(output, context.get_input(index));
        }
        return output;
    }

    /// The output takes the axis order of the first input of its shape, or else of the first of its rank.
    void propagate_strides(StrideContext& context) const {
        const Shape shape = context.output.shape;
        const StridedShape* reference = nullptr;
        for (const StridedShape& input : context.inputs) {
            if (input.shape == shape) {
                reference = &input;
                break;
            }
            if (reference == nullptr && input.shape.rank() == shape.rank()) reference = &input;
        }
        if (reference != nullptr) context.output = in_place ? *reference : reference->make_dense_like(shape);
        context.record_access();
    }
};

constexpr bool is_activation(PointwiseOp::Function function) { return function <= PointwiseOp::Function::hardsigmoid; }

}  // namespace layersim
