#include "sim/importers/onnx/graph_builder.hpp"

#include <functional>
#include <map>
#include <numeric>

#include "sim/graph/shape_inference.hpp"
#include "sim/support/error.hpp"

namespace layersim::onnx {
namespace {

std::optional<DataType> get_pinned_type(DataType type) {
    return is_index_or_mask(type) ? std::optional(type) : std::nullopt;
}

/// The elements of `operands`, concatenated along `axis`.
Numbers concat_numbers(const Values& operands, std::size_t axis) {
    Numbers numbers;
    for (std::int64_t row = 0; row < to_dimension(operands[0].shape.elements(0, axis)); ++row) {
        for (const Value& operand : operands) {
            const std::int64_t length = to_dimension(operand.shape.elements(axis));
            const auto first = operand.numbers->begin() + row * length;
            numbers.insert(numbers.end(), first, first + length);
        }
    }
    return numbers;
}

}  // namespace

bool is_quantized(DataType type) { return type == DataType::int8 || type == DataType::int4 || type == DataType::fp8; }

Value GraphBuilder::add_initializer(std::string_view name, Value constant, bool trainable) {
    constant.initializer = initializers_.size();
    initializers_.push_back({name, constant.shape, constant.type, trainable});
    return constant;
}

Value GraphBuilder::add_input(std::string_view name, const Shape& shape, DataType type,
                              std::optional<std::size_t> batch_axis) {
    check_shape_size(shape);
    Value value{.shape = shape, .type = type};
    if (value.is_empty()) return value;
    if (is_half(type)) half_input_type_ = type;
    Extents extents = make_fixed_extents(shape);
    if (batch_axis) extents[*batch_axis] = kBatchExtent;
    value.layer = append_layer(
        {.name = std::string(name), .operation = InputOp{}, .shape = extents, .dtype = get_pinned_type(type)}, shape);
    return value;
}

Value GraphBuilder::add_layer(Operation operation, std::span<const Value> inputs,
                              const std::optional<Shape>& explicit_shape, std::optional<DataType> type) {
    if (inputs.empty()) throw InputError("the node has no input");
    const DataType output_type = type.value_or(inputs[0].type);
    Layer layer{.operation = std::move(operation), .dtype = get_pinned_type(output_type)};
    if (explicit_shape) layer.shape = make_fixed_extents(*explicit_shape);
    operand_shapes_.clear();
    for (const Value& input : inputs) operand_shapes_.push_back(input.shape);
    layer.inputs.resize(inputs.size());
    std::iota(layer.inputs.begin(), layer.inputs.end(), 0);
    const Shape shape = infer_shape(layer, operand_shapes_, 1);

    const bool is_computed = !std::ranges::all_of(inputs, &Value::is_constant) && shape.elements() > 0;
    if (!is_computed || std::ranges::any_of(inputs, &Value::is_empty)) {
        return make_derived_constant(inputs, shape, output_type);
    }
    std::ranges::transform(inputs, layer.inputs.begin(), [&](const Value& input) { return get_or_add_layer(input); });
    return {.shape = shape, .type = output_type, .layer = append_layer(std::move(layer), shape)};
}

Value GraphBuilder::add_weighted_layer(Operation operation, const Value& input, const Value& weights) {
    const bool is_computed = !weights.is_constant();
    const DataType type = is_floating(weights.type) ? weights.type : DataType::fp32;
    const std::array operands{input, weights};
    Value output = add_layer(std::move(operation), std::span(operands).first(is_computed ? 2 : 1), {}, type);
    if (output.is_constant()) return make_derived_constant(operands, output.shape, type);
    Layer& layer = layers[*output.layer];
    layer.shares_weights = is_computed;
    if (weights.initializer) assign_weights(layer, initializers_[*weights.initializer], weights.shape.elements());
    return output;
}

Value GraphBuilder::add_view(const Value& value, ViewOp::Kind kind, const Shape& shape) {
    return shape == value.shape && value.layer ? value : add_layer(ViewOp{kind}, {&value, 1}, shape);
}

Value GraphBuilder::add_reshape(const Value& value, const Shape& shape) {
    Value result = add_view(value, ViewOp::Kind::reshape, shape);
    result.numbers = value.numbers;
    return result;
}

Value GraphBuilder::add_transpose(const Value& value, const Axes& order) {
    Value result = add_layer(ViewOp{ViewOp::Kind::transpose, order}, {&value, 1});
    if (!value.numbers) return result;
    const Shape source_strides = compute_contiguous_strides(value.shape);
    Shape strides;
    for (const std::int32_t axis : order) strides.push_back(source_strides[value.shape.normalize_axis(axis)]);
    return make_constant(result, gather_strided(*value.numbers, result.shape, strides));
}

Value GraphBuilder::add_slice(const Value& value, std::size_t axis, std::int64_t start, std::int64_t length,
                              std::int64_t step) {
    Shape shape = value.shape;
    shape[axis] = length;
    Value result = add_view(value, ViewOp::Kind::slice, shape);
    if (!value.numbers) return result;
    Shape strides = compute_contiguous_strides(value.shape);
    const std::int64_t offset = start * strides[axis];
    if (length > 1) strides[axis] *= step;
    return make_constant(result, gather_strided(*value.numbers, shape, strides, offset));
}

Value GraphBuilder::add_select(const Value& value, std::size_t axis, std::int64_t index) {
    const Shape shape = concat_shapes(slice_shape(value.shape, 0, axis), slice_shape(value.shape, axis + 1, kMaxRank));
    return add_reshape(add_slice(value, axis, index, 1), shape);
}

Value GraphBuilder::add_stack(Values operands, std::int64_t axis) {
    for (Value& operand : operands) {
        const std::size_t new_axis = concat_shapes(operand.shape, {1}).normalize_axis(axis);
        const Shape before = concat_shapes(slice_shape(operand.shape, 0, new_axis), {1});
        operand = add_reshape(operand, concat_shapes(before, slice_shape(operand.shape, new_axis, kMaxRank)));
    }
    return add_concat(std::move(operands), axis);
}

Value GraphBuilder::add_concat(Values operands, std::int64_t axis) {
    if (!std::ranges::all_of(operands, &Value::is_empty)) std::erase_if(operands, std::mem_fn(&Value::is_empty));
    if (operands.size() == 1) return operands[0];
    Value result = add_layer(ConcatOp{axis}, operands);
    const bool is_known =
        std::ranges::all_of(operands, [](const Value& operand) { return operand.numbers != nullptr; });
    if (!is_known || result.is_empty() || !is_foldable(result.shape, result.type)) return result;
    return make_constant(result, concat_numbers(operands, result.shape.normalize_axis(axis)));
}

void GraphBuilder::add_note(std::string text) {
    constexpr std::size_t kMaxNotes = 5;
    if (info.notes.size() < kMaxNotes) info.notes.push_back(std::move(text));
}

DataType GraphBuilder::get_weight_type() const {
    std::map<DataType, double> elements{{half_input_type_.value_or(DataType::fp32), 0}};
    for (const Initializer& initializer : initializers_) {
        if (initializer.trainable && is_floating(initializer.type)) {
            elements[initializer.type] += initializer.shape.elements();
        }
    }
    return std::ranges::max_element(elements, {}, [](const auto& entry) { return entry.second; })->first;
}

/// The result refers to the largest initializer among `inputs`, trainable ones first.
Value GraphBuilder::make_derived_constant(std::span<const Value> inputs, const Shape& shape, DataType type) const {
    const auto get_priority = [&](const Value& input) {
        if (!input.initializer) return std::pair(false, 0.0);
        return std::pair(initializers_[*input.initializer].trainable,
                         initializers_[*input.initializer].shape.elements());
    };
    return {
        .shape = shape, .type = type, .initializer = std::ranges::max_element(inputs, {}, get_priority)->initializer};
}

LayerId GraphBuilder::append_layer(Layer layer, const Shape& shape) {
    if (layers.size() == kMaxLayers) throw InputError("a network may have at most {} layers", kMaxLayers);
    layers.push_back(std::move(layer));
    shapes.push_back(shape);
    return static_cast<LayerId>(layers.size() - 1);
}

/// A constant operand becomes a weight layer, or a view of its initializer's weight layer.
LayerId GraphBuilder::get_or_add_layer(const Value& value) {
    if (value.layer) return *value.layer;
    const bool has_initializer = value.initializer && initializers_[*value.initializer].shape.elements() > 0;
    Initializer& initializer =
        initializers_[has_initializer ? *value.initializer : *add_initializer("constant", value, false).initializer];
    if (!initializer.layer) {
        const Shape shape = initializer.shape.elements() == value.shape.elements() ? value.shape : initializer.shape;
        Layer layer{.name = std::string(initializer.name),
                    .operation = WeightOp{initializer.trainable},
                    .shape = make_fixed_extents(shape),
                    .dtype = get_pinned_type(initializer.type)};
        assign_weights(layer, initializer, shape.elements());
        initializer.layer = append_layer(std::move(layer), shape);
    }
    if (shapes[*initializer.layer] == value.shape) return *initializer.layer;
    return append_layer({.name = std::string(initializer.name) + "/view",
                         .operation = ViewOp{ViewOp::Kind::slice},
                         .inputs = {*initializer.layer},
                         .shape = make_fixed_extents(value.shape),
                         .dtype = get_pinned_type(value.type)},
                        value.shape);
}

/// Several layers may each own a slice of one initializer. Once all its elements are assigned, further uses are tied
/// weights.
void GraphBuilder::assign_weights(Layer& layer, Initializer& initializer, double elements) {
    layer.shares_weights = initializer.assigned_elements >= initializer.shape.elements();
    initializer.assigned_elements += elements;
    if (is_quantized(initializer.type)) layer.weight_dtype = initializer.type;
}

}  // namespace layersim::onnx
