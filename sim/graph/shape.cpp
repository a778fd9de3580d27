#include "sim/graph/shape.hpp"

#include "sim/support/error.hpp"
#include "sim/support/names.hpp"

namespace layersim {

void Shape::throw_rank_error() { throw InputError("a tensor may have at most {} axes", kMaxRank); }

std::size_t Shape::normalize_axis(std::int64_t axis) const {
    const auto rank = static_cast<std::int64_t>(rank_);
    if (axis < -rank || axis >= rank) throw InputError("axis {} is out of range for shape {}", axis, to_string(*this));
    return static_cast<std::size_t>(axis < 0 ? axis + rank : axis);
}

std::string to_string(const Shape& shape) {
    if (shape.rank() == 0) return "scalar";
    return join_dimensions({shape.begin(), shape.end()});
}

void check_shape_size(const Shape& shape) {
    double bound = 1;  // Empty axes count as 1, so that no product of some of the axes overflows either.
    for (const std::int64_t size : shape) {
        if (size < 0) throw InputError("shape {} has a negative size", to_string(shape));
        bound *= static_cast<double>(std::max<std::int64_t>(size, 1));
    }
    if (bound > static_cast<double>(kMaxElements)) {
        throw InputError("shape {} is too large: a tensor may have at most 2^53 elements", to_string(shape));
    }
}

Shape broadcast_shapes(const Shape& left, const Shape& right) {
    const bool left_is_longer = left.rank() >= right.rank();
    Shape result = left_is_longer ? left : right;
    const Shape& shorter = left_is_longer ? right : left;
    const std::size_t offset = result.rank() - shorter.rank();
    for (std::size_t axis = 0; axis < shorter.rank(); ++axis) {
        std::int64_t& size = result[offset + axis];
        if (shorter[axis] == size || shorter[axis] == 1) continue;
        if (size != 1) throw InputError("shapes {} and {} do not broadcast", to_string(left), to_string(right));
        size = shorter[axis];
    }
    return result;
}

Extents make_fixed_extents(const Shape& shape) {
    Extents extents;
    extents.reserve(shape.rank() + 1);
    for (const std::int64_t size : shape) extents.push_back({.fixed = size});
    return extents;
}

Extents make_batched_extents(const Shape& sample) {
    Extents extents = make_fixed_extents(sample);
    extents.insert(extents.begin(), kBatchExtent);
    return extents;
}

Shape evaluate_extents(const Extents& extents, std::int64_t batch) {
    Shape shape;
    for (const Extent& extent : extents) {
        std::int64_t size = 0;
        if (__builtin_mul_overflow(extent.per_sample, batch, &size) ||
            __builtin_add_overflow(size, extent.fixed, &size)) {
            throw InputError("axis size {}*batch is too large at batch size {}", extent.per_sample, batch);
        }
        shape.push_back(size);
    }
    return shape;
}

bool scales_with_batch(const Extents& extents) {
    return std::ranges::any_of(extents, [](const Extent& extent) { return extent.per_sample != 0; });
}

}  // namespace layersim
