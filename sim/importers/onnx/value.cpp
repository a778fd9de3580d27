#include "sim/importers/onnx/value.hpp"

#include <cmath>
#include <utility>

#include "sim/importers/onnx/proto.hpp"
#include "sim/support/error.hpp"

namespace layersim::onnx {

bool is_foldable(const Shape& shape, DataType type) {
    return shape.elements() <= (is_floating(type) ? kMaxFoldedFloats : kMaxFoldedIntegers);
}

Value make_constant(Value constant, Numbers numbers) {
    constant.numbers = std::make_shared<const Numbers>(std::move(numbers));
    return constant;
}

Value make_int64_vector(const Integers& integers) {
    return make_constant({.shape = {std::ssize(integers)}, .type = DataType::int64},
                         {integers.begin(), integers.end()});
}

Value make_int64_scalar(std::int64_t integer) {
    return make_constant({.type = DataType::int64}, {static_cast<double>(integer)});
}

std::int64_t to_dimension(double size) {
    if (size >= 0 && size <= kMaxElements) return static_cast<std::int64_t>(size);
    throw InputError("dimension {:.16g} is outside the range 0 to 2^53", size);
}

std::int64_t to_int64(double number) {
    return std::isnan(number) ? 0 : static_cast<std::int64_t>(std::clamp<double>(number, -kMaxElements, kMaxElements));
}

std::int32_t to_int32(std::int64_t integer) {
    if (!std::in_range<std::int32_t>(integer)) throw InputError("attribute value {} does not fit in 32 bits", integer);
    return static_cast<std::int32_t>(integer);
}

Axes to_axes(const Integers& indices) {
    if (indices.size() > kMaxRank) {
        throw InputError("{} axes are listed, and the maximum rank is {}", indices.size(), kMaxRank);
    }
    Axes axes;
    for (const std::int64_t index : indices) axes.push_back(to_int32(index));
    return axes;
}

Axes make_transpose_order(const Shape& shape) {
    Axes order;
    while (order.size() < shape.rank()) order.push_back(static_cast<std::int32_t>(order.size()));
    std::swap(order[shape.normalize_axis(-2)], order[shape.normalize_axis(-1)]);
    return order;
}

Shape slice_shape(const Shape& shape, std::size_t first, std::size_t last) {
    Shape slice;
    for (std::size_t axis = first; axis < std::min(last, shape.rank()); ++axis) slice.push_back(shape[axis]);
    return slice;
}

Shape concat_shapes(Shape first, const Shape& second) {
    for (const std::int64_t size : second) first.push_back(size);
    return first;
}

Numbers gather_strided(const Numbers& source, const Shape& shape, const Shape& strides, std::int64_t offset) {
    Numbers numbers(static_cast<std::size_t>(shape.elements()));
    for (std::int64_t index = 0; double& number : numbers) {
        std::int64_t remainder = index++;
        std::int64_t source_index = offset;
        for (std::size_t axis = shape.rank(); axis-- > 0; remainder /= shape[axis]) {
            source_index += remainder % shape[axis] * strides[axis];
        }
        number = source[static_cast<std::size_t>(source_index)];
    }
    return numbers;
}

Shape compute_contiguous_strides(const Shape& shape) {
    Shape strides = shape;
    for (std::size_t axis = 0; axis < shape.rank(); ++axis) strides[axis] = to_dimension(shape.elements(axis + 1));
    return strides;
}

Numbers broadcast_numbers(const Value& constant, const Shape& shape) {
    const Shape source_strides = compute_contiguous_strides(constant.shape);
    Shape strides;
    while (strides.rank() + constant.shape.rank() < shape.rank()) strides.push_back(0);
    for (std::size_t axis = 0; axis < source_strides.rank(); ++axis) {
        strides.push_back(constant.shape[axis] == 1 ? 0 : source_strides[axis]);
    }
    return gather_strided(*constant.numbers, shape, strides);
}

}  // namespace layersim::onnx
