#include "sim/graph/strides.hpp"

#include <algorithm>
#include <numeric>
#include <vector>

namespace layersim {
namespace {

bool is_image(const Shape& shape) { return shape.rank() == 4 || shape.rank() == 5; }

/// The last axis first.
std::vector<std::size_t> list_axes_reversed(const Shape& shape) {
    std::vector<std::size_t> axes(shape.rank());
    std::iota(axes.rbegin(), axes.rend(), 0);
    return axes;
}

StridedShape make_dense_strides(const Shape& shape, const std::vector<std::size_t>& innermost_first) {
    StridedShape result{shape, shape};
    std::int64_t stride = 1;
    for (const std::size_t axis : innermost_first) {
        result.strides[axis] = stride;
        stride *= std::max<std::int64_t>(1, shape[axis]);
    }
    return result;
}

}  // namespace

StridedShape StridedShape::make_contiguous(const Shape& shape) {
    return make_dense_strides(shape, list_axes_reversed(shape));
}

StridedShape StridedShape::make_channels_last(const Shape& shape) {
    std::vector<std::size_t> axes = list_axes_reversed(shape);
    if (is_image(shape)) std::rotate(axes.begin(), axes.end() - 2, axes.end() - 1);
    return make_dense_strides(shape, axes);
}

bool StridedShape::operator==(const StridedShape& other) const {
    if (shape != other.shape) return false;
    return std::ranges::all_of(list_axes_reversed(shape), [&](std::size_t axis) {
        return shape[axis] <= 1 || strides[axis] == other.strides[axis];
    });
}

std::optional<std::size_t> StridedShape::find_innermost_axis() const {
    std::optional<std::size_t> innermost;
    for (const std::size_t axis : list_axes_reversed(shape)) {
        if (shape[axis] > 1 && strides[axis] > 0 && (!innermost || strides[axis] < strides[*innermost]))
            innermost = axis;
    }
    return innermost;
}

bool StridedShape::has_channels_innermost() const {
    if (!is_image(shape) || find_innermost_axis() != 1) return false;
    // Where an image has one pixel, only the strides that it was given tell the two layouts apart.
    return strides[shape.rank() - 1] > strides[1];
}

StridedShape StridedShape::make_dense_like(const Shape& other) const {
    std::vector<std::size_t> axes = list_axes_reversed(shape);
    // A broadcast axis has no stride to sort by, so it keeps its position.
    std::vector<std::size_t> sorted_axes;
    std::ranges::copy_if(axes, std::back_inserter(sorted_axes), [&](std::size_t axis) { return strides[axis] > 0; });
    std::ranges::stable_sort(sorted_axes, {}, [&](std::size_t axis) { return strides[axis]; });
    auto next = sorted_axes.begin();
    for (std::size_t& axis : axes) {
        if (strides[axis] > 0) axis = *next++;
    }
    return make_dense_strides(other, axes);
}

std::optional<StridedShape> StridedShape::try_view(const StridedShape& if_contiguous) const {
    const StridedShape row_major = make_contiguous(shape);
    std::vector<std::size_t> axes = list_axes_reversed(shape);
    std::erase_if(axes, [&](std::size_t axis) { return shape[axis] <= 1; });
    const auto get_span = [&](std::size_t axis) { return row_major.strides[axis] * shape[axis]; };

    StridedShape result = if_contiguous;
    for (const std::size_t axis : list_axes_reversed(result.shape)) {
        const std::int64_t step = if_contiguous.strides[axis];
        if (step == 0 || axes.empty()) continue;
        // A step of the view is a whole number of steps along this source axis, and along no outer one.
        auto source = axes.begin();
        while (source + 1 != axes.end() && step % get_span(*source) == 0) ++source;
        result.strides[axis] = step / row_major.strides[*source] * strides[*source];
        const std::int64_t max_offset = step * (result.shape[axis] - 1);
        for (; max_offset >= get_span(*source) && source + 1 != axes.end(); ++source) {
            if (strides[*(source + 1)] != strides[*source] * shape[*source]) return std::nullopt;
        }
    }
    return result;
}

}  // namespace layersim
