#include <cmath>
#include <numeric>
#include <utility>

#include "sim/importers/onnx/converters/converters.hpp"

// Constants and shape manipulation.

namespace layersim::onnx {
namespace {

void convert_constant(NodeContext& node) {
    for (const EncodedMessage& encoded : node.resolve_attributes()) {
        const Attribute attribute = decode_attribute(encoded.bytes);
        if (encoded.name == "value" || encoded.name == "sparse_value") {
            return node.set_output(import_constant(encoded.name == "value"
                                                       ? decode_tensor(attribute.tensor)
                                                       : decode_sparse_tensor(attribute.sparse_tensor)));
        }
        const bool is_integer = encoded.name.starts_with("value_int");
        Numbers numbers = is_integer ? Numbers(attribute.integers.begin(), attribute.integers.end()) : attribute.floats;
        Value value{.type = is_integer ? DataType::int64 : DataType::fp32};
        if (encoded.name.ends_with('s')) {
            value.shape = {std::ssize(numbers)};
        } else {
            numbers.resize(1);
        }
        return node.set_output(is_foldable(value.shape, value.type) ? make_constant(value, std::move(numbers)) : value);
    }
    throw InputError("the node has no value attribute");
}

void convert_constant_of_shape(NodeContext& node) {
    const std::optional<Attribute> value_attribute = node.find_attribute("value");
    const Tensor fill = value_attribute ? decode_tensor(value_attribute->tensor) : Tensor{.numbers = Numbers{0}};
    const Value value{.shape = Shape(node.get_input_integers(0)), .type = fill.type};
    check_shape_size(value.shape);
    if (!fill.numbers || fill.numbers->empty() || !is_foldable(value.shape, value.type)) return node.set_output(value);
    node.set_output(
        make_constant(value, Numbers(static_cast<std::size_t>(value.shape.elements()), fill.numbers->front())));
}

void convert_shape(NodeContext& node) {
    const Shape& shape = node.input().shape;
    const auto rank = static_cast<std::int64_t>(shape.rank());
    const auto clamp_axis = [&](std::int64_t axis) {
        return std::clamp<std::int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
    };
    const Shape selected = slice_shape(shape, clamp_axis(node.get_int_attribute("start", 0)),
                                       clamp_axis(node.get_int_attribute("end", rank)));
    node.set_output(make_int64_vector({selected.begin(), selected.end()}));
}

void convert_range(NodeContext& node) {
    const auto get_scalar = [&](std::size_t index) {
        const Numbers numbers = node.get_input_numbers(index);
        if (numbers.size() != 1) throw InputError("input {} has {} elements, expected a scalar", index, numbers.size());
        return numbers[0];
    };
    const double start = get_scalar(0);
    const double step = get_scalar(2);
    if (step == 0) throw InputError("delta is 0");
    const Value value{.shape = {to_dimension(std::max(std::ceil((get_scalar(1) - start) / step), 0.0))},
                      .type = node.input().type};
    if (!is_foldable(value.shape, value.type)) return node.set_output(value);
    Numbers numbers;
    while (std::ssize(numbers) < value.shape[0]) numbers.push_back(start + step * static_cast<double>(numbers.size()));
    node.set_output(make_constant(value, std::move(numbers)));
}

void convert_reshape(NodeContext& node) {
    const Value& input = node.input();
    Shape target(node.get_ints_attribute_or_input("shape", 1));
    const bool zero_copies_input = !node.get_bool_attribute("allowzero");
    for (std::size_t axis = 0; axis < target.rank(); ++axis) {
        if (target[axis] == 0 && zero_copies_input) target[axis] = input.dim(static_cast<std::int64_t>(axis));
    }
    node.set_output(node.builder().add_reshape(input, target));
}

void convert_flatten(NodeContext& node) {
    const Shape& shape = node.input().shape;
    const std::int64_t position = node.get_int_attribute("axis", 1);
    const std::size_t axis =
        position == static_cast<std::int64_t>(shape.rank()) ? shape.rank() : shape.normalize_axis(position);
    if (axis == 1 && node.input().layer) {
        return node.set_output(node.add_layer(ViewOp{ViewOp::Kind::flatten}, {node.input()}));
    }
    node.set_output(node.builder().add_reshape(
        node.input(), {to_dimension(shape.elements(0, axis)), to_dimension(shape.elements(axis))}));
}

void convert_squeeze(NodeContext& node) {
    const Shape& shape = node.input().shape;
    const Integers axes = node.get_ints_attribute_or_input("axes", 1);
    Shape squeezed;
    for (std::size_t axis = 0; axis < shape.rank(); ++axis) {
        const bool is_listed =
            std::ranges::any_of(axes, [&](std::int64_t position) { return shape.normalize_axis(position) == axis; });
        if (is_listed && shape[axis] != 1) {
            throw InputError("axis {} of input shape {} is not of size 1", axis, to_string(shape));
        }
        if (axes.empty() ? shape[axis] != 1 : !is_listed) squeezed.push_back(shape[axis]);
    }
    node.set_output(node.builder().add_reshape(node.input(), squeezed));
}

void convert_unsqueeze(NodeContext& node) {
    const Shape& shape = node.input().shape;
    const Integers axes = node.get_ints_attribute_or_input("axes", 1);
    constexpr std::int64_t kInputAxis = -1;
    Shape target(Integers(shape.rank() + axes.size(), kInputAxis));
    for (const std::int64_t position : axes) {
        if (std::exchange(target[target.normalize_axis(position)], 1) != kInputAxis) {
            throw InputError("axes lists axis {} twice", position);
        }
    }
    for (std::size_t axis = 0, next = 0; axis < target.rank(); ++axis) {
        if (target[axis] == kInputAxis) target[axis] = shape[next++];
    }
    node.set_output(node.builder().add_reshape(node.input(), target));
}

void convert_transpose(NodeContext& node) {
    Integers permutation = node.get_ints_attribute("perm");
    if (permutation.empty()) {
        permutation.resize(node.input().shape.rank());
        std::iota(permutation.rbegin(), permutation.rend(), 0);
    }
    node.set_output(node.builder().add_transpose(node.input(), to_axes(permutation)));
}

void convert_expand(NodeContext& node) {
    const Value& input = node.input();
    const Value result = node.builder().add_view(input, ViewOp::Kind::expand,
                                                 broadcast_shapes(input.shape, Shape(node.get_input_integers(1))));
    if (!input.numbers || !is_foldable(result.shape, result.type)) return node.set_output(result);
    node.set_output(make_constant(result, broadcast_numbers(input, result.shape)));
}

void convert_tile(NodeContext& node) {
    const Value& input = node.input();
    const Integers repeats = node.get_input_integers(1);
    if (repeats.size() != input.shape.rank()) {
        throw InputError("repeats has {} values, expected one for each axis of input shape {}", repeats.size(),
                         to_string(input.shape));
    }
    Shape shape = input.shape;
    for (std::size_t axis = 0; axis < shape.rank(); ++axis) {
        shape[axis] = to_dimension(1.0 * shape[axis] * repeats[axis]);
    }
    const Value result = node.add_layer(CopyOp{CopyOp::Kind::repeat}, {input}, shape);
    if (!input.numbers || shape.rank() != 1 || !is_foldable(shape, input.type)) return node.set_output(result);
    node.set_output(make_constant(result, gather_strided(*input.numbers, {repeats[0], input.shape[0]}, {0, 1})));
}

void convert_random_like(NodeContext& node) {
    node.set_output(node.add_layer(CopyOp{CopyOp::Kind::fill}, {node.input()}));
}
void convert_random(NodeContext& node) { node.set_output({.shape = Shape(node.get_ints_attribute("shape"))}); }
void convert_window(NodeContext& node) { node.set_output({.shape = {node.get_input_scalar(0)}}); }

constexpr auto kShapeConverters = std::to_array<ConverterEntry>({
    {"BlackmanWindow", convert_window},
    {"Concat",
     [](NodeContext& node) {
         node.set_output(node.builder().add_concat(node.get_present_inputs(), node.get_int_attribute("axis", 1)));
     }},
    {"Constant", convert_constant},
    {"ConstantOfShape", convert_constant_of_shape},
    {"Expand", convert_expand},
    {"EyeLike", [](NodeContext& node) { node.set_output({.shape = node.input().shape}); }},
    {"Flatten", convert_flatten},
    {"HammingWindow", convert_window},
    {"HannWindow", convert_window},
    {"Identity", [](NodeContext& node) { node.set_output(node.has_input(0) ? node.input() : make_omitted_value()); }},
    {"MelWeightMatrix",
     [](NodeContext& node) {
         node.set_output({.shape = {node.get_input_scalar(1) / 2 + 1, node.get_input_scalar(0)}});
     }},
    {"RandomNormal", convert_random},
    {"RandomNormalLike", convert_random_like},
    {"RandomUniform", convert_random},
    {"RandomUniformLike", convert_random_like},
    {"Range", convert_range},
    {"Reshape", convert_reshape},
    {"Shape", convert_shape},
    {"Size",
     [](NodeContext& node) { node.set_output(make_int64_scalar(to_dimension(node.input().shape.elements()))); }},
    {"Squeeze", convert_squeeze},
    {"Tile", convert_tile},
    {"Transpose", convert_transpose},
    {"Unsqueeze", convert_unsqueeze},
});

}  // namespace

ConverterTable get_shape_converters() { return kShapeConverters; }

}  // namespace layersim::onnx
