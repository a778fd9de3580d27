#pragma once

#include <optional>

#include "sim/graph/shape.hpp"

namespace layersim {

/// A tensor's shape and strides in elements. The stride of an axis of size 1 is ignored.
struct StridedShape {
    Shape shape;
    Shape strides;

    static StridedShape make_contiguous(const Shape& shape);
    /// Contiguous for anything but an image or a volume.
    static StridedShape make_channels_last(const Shape& shape);

    [[nodiscard]] bool operator==(const StridedShape& other) const;
    [[nodiscard]] bool is_contiguous() const { return *this == make_contiguous(shape); }
    /// The axis with the smallest stride; nullopt for a single element.
    [[nodiscard]] std::optional<std::size_t> find_innermost_axis() const;
    [[nodiscard]] bool has_channels_innermost() const;

    /// A dense tensor of another shape of the same rank, with this one's axis order.
    [[nodiscard]] StridedShape make_dense_like(const Shape& other) const;
    [[nodiscard]] StridedShape make_dense() const { return make_dense_like(shape); }

    /// The strides of a view, given those it would have if this tensor were contiguous.
    /// Nullopt if the view merges axes that are not adjacent in memory, so that PyTorch must copy.
    [[nodiscard]] std::optional<StridedShape> try_view(const StridedShape& if_contiguous) const;
};

}  // namespace layersim
