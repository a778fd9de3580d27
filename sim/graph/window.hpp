#pragma once

#include "models/operator.hpp"
#include "sim/graph/operator_interface.hpp"

// The geometry that convolutions and pools share.

namespace layersim {

constexpr std::size_t kFirstSpatialAxis = 2;
constexpr std::size_t kMaxSpatialAxes = 3;

/// A value for each spatial axis, or one for all, or none for the default.
using PerAxis = StaticVector<std::int32_t, kMaxSpatialAxes>;

struct SlidingWindow {
    PerAxis kernel;
    PerAxis stride;
    PerAxis pad;
    PerAxis pad_end;  ///< Where it differs from `pad`.
    PerAxis dilation;
    bool same = false;  ///< Pads so that the output size is the input size over the stride, rounded up.

    void visit_fields(auto& field, FieldPresence kernel_presence) {
        field("kernel", kernel, kernel_presence);
        field("stride", stride);
        field("pad", pad);
        field("pad_end", pad_end);
        field("dilation", dilation);
        field("same", same);
    }
};

/// Throws an InputError unless `input` is an image, and `values` suit its spatial axes and are at least `min_value`.
void check_axis_values(std::string_view attribute, const PerAxis& values, std::int32_t min_value, const Shape& input);

// These give the input's shape with new spatial sizes, and throw an InputError if the arguments do not fit it.

Shape infer_windowed_shape(const Shape& input, const SlidingWindow& window, bool ceil_mode);
Shape infer_transposed_shape(const Shape& input, const SlidingWindow& window, const PerAxis& output_pad);
Shape infer_adaptive_shape(const Shape& input, const PerAxis& output_sizes);

/// The window as the cost models take it.
Window make_window(const SlidingWindow& window, const Shape& input, const Shape& output);
/// The fixed window that covers the input of an adaptive pool.
Window make_adaptive_window(const Shape& input, const Shape& output);

/// The weights that connect one input channel to one output channel.
double count_filter_taps(const SlidingWindow& window, const Shape& input);

}  // namespace layersim
