#include <cmath>

#include "sim/importers/onnx/converters/converters.hpp"

namespace layersim::onnx {
namespace {

using Function = PointwiseOp::Function;
using Unary = double (*)(double);
using Binary = double (*)(double, double);

bool can_fold(const Values& operands, const Value& result) {
    return is_foldable(result.shape, result.type) &&
           std::ranges::all_of(operands, [](const Value& operand) { return operand.numbers != nullptr; });
}

/// Rounds `numbers` to the type of `value`.
Value make_rounded_constant(const Value& value, Numbers numbers) {
    for (double& number : numbers) {
        if (value.type == DataType::boolean) {
            number = number != 0 ? 1 : 0;
        } else if (value.type == DataType::fp32 && std::abs(number) < kMaxElements) {
            number = static_cast<float>(number);
        } else if (!is_floating(value.type)) {
            number = std::trunc(number);
        }
    }
    return make_constant(value, std::move(numbers));
}

void convert_unary(NodeContext& node, Function function, Unary fold = nullptr, std::optional<DataType> type = {}) {
    const Values operands{node.input()};
    const Value result = add_pointwise(node, function, operands, type);
    if (fold == nullptr || !can_fold(operands, result)) return node.set_output(result);
    Numbers numbers = *operands[0].numbers;
    std::ranges::transform(numbers, numbers.begin(), fold);
    node.set_output(make_rounded_constant(result, std::move(numbers)));
}

void convert_variadic(NodeContext& node, Function function, Binary fold = nullptr, std::optional<DataType> type = {}) {
    const Values operands = node.get_present_inputs();
    if (operands.size() < 2) return node.set_output(node.input());
    const Value result = add_pointwise(node, function, operands, type);
    if (fold == nullptr || !can_fold(operands, result)) return node.set_output(result);
    Numbers numbers = broadcast_numbers(operands[0], result.shape);
    for (const Value& operand : std::span(operands).subspan(1)) {
        std::ranges::transform(numbers, broadcast_numbers(operand, result.shape), numbers.begin(), fold);
    }
    node.set_output(make_rounded_constant(result, std::move(numbers)));
}

template <Function function>
void convert_unfolded_unary(NodeContext& node) {
    convert_unary(node, function);
}

template <Function function>
void convert_unfolded_binary(NodeContext& node) {
    convert_variadic(node, function);
}

template <Function function, class Operator>
void convert_arithmetic(NodeContext& node) {
    convert_variadic(node, function, [](double left, double right) -> double { return Operator{}(left, right); });
}

template <Function function, class Operator>
void convert_predicate(NodeContext& node) {
    const Binary fold = [](double left, double right) { return Operator{}(left, right) ? 1.0 : 0.0; };
    convert_variadic(node, function, fold, DataType::boolean);
}

void convert_mod(NodeContext& node) {
    const Binary truncated = [](double left, double right) { return std::fmod(left, right); };
    const Binary floored = [](double left, double right) { return left - right * std::floor(left / right); };
    convert_variadic(node, Function::div, node.get_bool_attribute("fmod") ? truncated : floored);
}

void convert_where(NodeContext& node) {
    const Values operands{node.input(0), node.input(1), node.input(2)};
    const Value result = add_pointwise(node, Function::where, operands, operands[1].type);
    if (!can_fold(operands, result)) return node.set_output(result);
    const Numbers true_values = broadcast_numbers(operands[1], result.shape);
    Numbers numbers = broadcast_numbers(operands[2], result.shape);
    for (std::size_t index = 0; const double condition : broadcast_numbers(operands[0], result.shape)) {
        if (condition != 0) numbers[index] = true_values[index];
        ++index;
    }
    node.set_output(make_constant(result, std::move(numbers)));
}

void convert_clip(NodeContext& node) {
    const auto get_bound = [&](std::string_view name, std::size_t index, double default_value) {
        if (!node.has_input(index)) {
            const Numbers values = node.find_attribute(name).value_or(Attribute{}).floats;
            return values.empty() ? default_value : values[0];
        }
        const Value& limit = node.input(index);
        return limit.numbers && limit.numbers->size() == 1 ? limit.numbers->front() : std::nan("");
    };
    const double low = get_bound("min", 1, -HUGE_VAL);
    const double high = get_bound("max", 2, HUGE_VAL);
    const Value& input = node.input();
    if (input.numbers && low <= high) {
        Numbers numbers = *input.numbers;
        for (double& number : numbers) number = std::clamp(number, low, high);
        return node.set_output(make_rounded_constant(input, std::move(numbers)));
    }
    convert_unary(node, low == 0 && high == 6 ? Function::relu6 : Function::clamp);
}

void convert_cast(NodeContext& node, DataType type) {
    if (node.input().type == type) return node.set_output(node.input());
    const Unary identity = [](double number) { return number; };
    const std::size_t layer_count = node.builder().layers.size();
    convert_unary(node, Function::cast, identity, type);
    if (node.builder().layers.size() > layer_count) node.builder().layers.back().dtype = type;
}

void convert_quantize(NodeContext& node, DataType type) {
    Value result = add_pointwise(node, Function::quantize, {node.input()}, type);
    if (result.layer) mark_quantized(node, type);
    node.set_output(std::move(result));
}

void convert_quantize_linear(NodeContext& node) {
    const std::int64_t type_code = node.get_int_attribute("output_dtype", 0);
    const DataType default_type = node.has_input(2) ? node.input(2).type : DataType::int8;
    convert_quantize(node, type_code != 0 ? decode_data_type(type_code) : default_type);
}

void convert_dynamic_quantize(NodeContext& node) {
    convert_quantize(node, DataType::int8);
    // The matmul kernel applies the scale and the zero point.
    node.set_output(1, {.type = DataType::fp32});
    node.set_output(2, {.type = DataType::int8});
}

void convert_dropout(NodeContext& node) {
    convert_unary(node, Function::dropout);
    node.set_auxiliary_output(1, node.input().shape, DataType::boolean);
}

void convert_prelu(NodeContext& node) {
    node.set_output(node.add_layer(PointwiseOp{Function::prelu}, {node.input(0), node.input(1)}));
}

constexpr auto kPointwiseConverters = std::to_array<ConverterEntry>({
    {"Abs", [](NodeContext& node) { convert_unary(node, Function::abs, [](double x) { return std::abs(x); }); }},
    {"Acos", convert_unfolded_unary<Function::trig>},
    {"Acosh", convert_unfolded_unary<Function::trig>},
    {"Add", convert_arithmetic<Function::add, std::plus<>>},
    {"And", convert_predicate<Function::logical, std::logical_and<>>},
    {"Asin", convert_unfolded_unary<Function::trig>},
    {"Asinh", convert_unfolded_unary<Function::trig>},
    {"Atan", convert_unfolded_unary<Function::trig>},
    {"Atanh", convert_unfolded_unary<Function::trig>},
    {"Bernoulli", convert_unfolded_unary<Function::compare>},
    {"BitCast",
     [](NodeContext& node) {
         node.set_output(
             node.add_layer(ViewOp{}, {node.input()}, {}, decode_data_type(node.get_int_attribute("to", 0))));
     }},
    {"BitShift", convert_unfolded_binary<Function::logical>},
    {"BitwiseAnd", convert_unfolded_binary<Function::logical>},
    {"BitwiseNot", convert_unfolded_unary<Function::logical>},
    {"BitwiseOr", convert_unfolded_binary<Function::logical>},
    {"BitwiseXor", convert_unfolded_binary<Function::logical>},
    {"Cast", [](NodeContext& node) { convert_cast(node, decode_data_type(node.get_int_attribute("to", 0))); }},
    {"CastLike", [](NodeContext& node) { convert_cast(node, node.input(1).type); }},
    {"Ceil", [](NodeContext& node) { convert_unary(node, Function::round, [](double x) { return std::ceil(x); }); }},
    {"Celu", convert_unfolded_unary<Function::elu>},
    {"Clip", convert_clip},
    {"Cos", convert_unfolded_unary<Function::trig>},
    {"Cosh", convert_unfolded_unary<Function::trig>},
    {"DequantizeLinear",
     [](NodeContext& node) { convert_unary(node, Function::dequantize, nullptr, node.input(1).type); }},
    {"Div", convert_arithmetic<Function::div, std::divides<>>},
    {"Dropout", convert_dropout},
    {"DynamicQuantizeLinear", convert_dynamic_quantize},
    {"Elu", convert_unfolded_unary<Function::elu>},
    {"Equal", convert_predicate<Function::compare, std::equal_to<>>},
    {"Erf", convert_unfolded_unary<Function::erf>},
    {"Exp", [](NodeContext& node) { convert_unary(node, Function::exp, [](double x) { return std::exp(x); }); }},
    {"Expm1", convert_unfolded_unary<Function::exp>},
    {"Floor", [](NodeContext& node) { convert_unary(node, Function::round, [](double x) { return std::floor(x); }); }},
    {"GeGLU", convert_unfolded_binary<Function::gated_activation>},
    {"Gelu", convert_unfolded_unary<Function::gelu>},
    {"Greater", convert_predicate<Function::compare, std::greater<>>},
    {"GreaterOrEqual", convert_predicate<Function::compare, std::greater_equal<>>},
    {"HardSigmoid", convert_unfolded_unary<Function::hardsigmoid>},
    {"HardSwish", convert_unfolded_unary<Function::hardswish>},
    {"IsInf", [](NodeContext& node) { convert_unary(node, Function::compare, nullptr, DataType::boolean); }},
    {"IsNaN", [](NodeContext& node) { convert_unary(node, Function::compare, nullptr, DataType::boolean); }},
    {"LeakyRelu", convert_unfolded_unary<Function::leaky_relu>},
    {"Less", convert_predicate<Function::compare, std::less<>>},
    {"LessOrEqual", convert_predicate<Function::compare, std::less_equal<>>},
    {"Log", [](NodeContext& node) { convert_unary(node, Function::log, [](double x) { return std::log(x); }); }},
    {"Log1p", convert_unfolded_unary<Function::log>},
    {"Max",
     [](NodeContext& node) {
         convert_variadic(node, Function::max, [](double x, double y) { return std::max(x, y); });
     }},
    {"Mean", convert_unfolded_binary<Function::add>},
    {"Min", [](NodeContext&
                   node) { convert_variadic(node, Function::min, [](double x, double y) { return std::min(x, y); }); }},
    {"Mish", convert_unfolded_unary<Function::mish>},
    {"Mod", convert_mod},
    {"Mul", convert_arithmetic<Function::mul, std::multiplies<>>},
    {"Neg", [](NodeContext& node) { convert_unary(node, Function::neg, [](double x) { return -x; }); }},
    {"Not", [](NodeContext& node) { convert_unary(node, Function::logical, [](double x) { return 1 - x; }); }},
    {"Or", convert_predicate<Function::logical, std::logical_or<>>},
    {"PRelu", convert_prelu},
    {"Pow", [](NodeContext&
                   node) { convert_variadic(node, Function::pow, [](double x, double y) { return std::pow(x, y); }); }},
    {"QuantizeLinear", convert_quantize_linear},
    {"Reciprocal", [](NodeContext& node) { convert_unary(node, Function::div, [](double x) { return 1 / x; }); }},
    {"Relu", [](NodeContext& node) { convert_unary(node, Function::relu, [](double x) { return std::max(x, 0.0); }); }},
    {"Round",
     [](NodeContext& node) { convert_unary(node, Function::round, [](double x) { return std::nearbyint(x); }); }},
    {"Selu", convert_unfolded_unary<Function::elu>},
    {"Shrink", convert_unfolded_unary<Function::clamp>},
    {"Sigmoid", convert_unfolded_unary<Function::sigmoid>},
    {"Sign",
     [](NodeContext&
            node) { convert_unary(node, Function::compare, [](double x) { return x == 0 ? x : x / std::abs(x); }); }},
    {"Sin", convert_unfolded_unary<Function::trig>},
    {"Sinh", convert_unfolded_unary<Function::trig>},
    {"Softplus", convert_unfolded_unary<Function::softplus>},
    {"Softsign", convert_unfolded_unary<Function::hardsigmoid>},
    {"Sqrt", [](NodeContext& node) { convert_unary(node, Function::sqrt, [](double x) { return std::sqrt(x); }); }},
    {"Sub", convert_arithmetic<Function::sub, std::minus<>>},
    {"Sum", convert_arithmetic<Function::add, std::plus<>>},
    {"SwiGLU", convert_unfolded_binary<Function::gated_activation>},
    {"Swish", convert_unfolded_unary<Function::silu>},
    {"Tan", convert_unfolded_unary<Function::trig>},
    {"Tanh", convert_unfolded_unary<Function::tanh>},
    {"ThresholdedRelu", convert_unfolded_unary<Function::relu>},
    {"Trilu", convert_unfolded_unary<Function::where>},
    {"Where", convert_where},
    {"Xor", convert_predicate<Function::logical, std::not_equal_to<>>},
});

}  // namespace

ConverterTable get_pointwise_converters() { return kPointwiseConverters; }

Value add_pointwise(NodeContext& node, Function function, Values operands, std::optional<DataType> type) {
    Shape shape;
    for (const Value& operand : operands) shape = broadcast_shapes(shape, operand.shape);
    type = type.value_or(operands[0].type);
    if (!std::ranges::all_of(operands, &Value::is_constant)) {
        std::erase_if(operands,
                      [](const Value& operand) { return operand.is_constant() && operand.shape.elements() == 1; });
    }
    const Value result = node.builder().add_layer(PointwiseOp{function}, operands, {}, type);
    return result.shape == shape ? result : node.builder().add_reshape(result, shape);
}

void mark_quantized(NodeContext& node, DataType type) {
    if (is_quantized(type)) node.builder().info.dtype = type == DataType::fp8 ? DataType::fp8 : DataType::int8;
}

}  // namespace layersim::onnx
