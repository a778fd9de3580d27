#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "sim/graph/layer.hpp"

namespace layersim::onnx {

using Numbers = std::vector<double>;
using Integers = std::vector<std::int64_t>;

/// The statically known properties of a tensor. A value without a producing layer is a constant.
struct Value {
    Shape shape;
    DataType type = DataType::fp32;
    std::optional<LayerId> layer;
    std::optional<std::size_t> initializer;              ///< Index of the initializer that a constant derives from.
    std::shared_ptr<const Numbers> numbers;              ///< The elements of a foldable constant.
    std::shared_ptr<const std::vector<Value>> sequence;  ///< The tensors of a sequence value.
    bool omitted = false;                                ///< An absent optional value.

    [[nodiscard]] bool is_constant() const { return !layer; }
    [[nodiscard]] bool is_empty() const { return shape.elements() == 0; }
    [[nodiscard]] std::int64_t dim(std::int64_t axis) const { return shape[shape.normalize_axis(axis)]; }
};

using Values = std::vector<Value>;

/// Whether a constant is small enough for constant folding.
bool is_foldable(const Shape& shape, DataType type);
Value make_constant(Value constant, Numbers numbers);
Value make_int64_vector(const Integers& integers);
Value make_int64_scalar(std::int64_t integer);

/// Truncates a computed size. Throws an InputError unless `size` is in [0, `kMaxElements`].
std::int64_t to_dimension(double size);
/// Truncates, and saturates at +-2^53, which Slice treats as "to the end".
std::int64_t to_int64(double number);
std::int32_t to_int32(std::int64_t integer);
Axes to_axes(const Integers& indices);
/// The permutation that swaps the last two axes of `shape`.
Axes make_transpose_order(const Shape& shape);
Shape slice_shape(const Shape& shape, std::size_t first, std::size_t last);
Shape concat_shapes(Shape first, const Shape& second);

/// The elements of `source` at `offset + dot(index, strides)`, for each index of `shape` in row-major order.
Numbers gather_strided(const Numbers& source, const Shape& shape, const Shape& strides, std::int64_t offset = 0);
Shape compute_contiguous_strides(const Shape& shape);
/// The elements of `constant`, broadcast to `shape`.
Numbers broadcast_numbers(const Value& constant, const Shape& shape);

}  // namespace layersim::onnx
