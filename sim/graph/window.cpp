#include "sim/graph/window.hpp"

namespace layersim {
namespace {

std::int64_t get_axis_value(const PerAxis& values, std::size_t axis, std::int64_t default_value) {
    if (values.empty()) return default_value;
    return values[std::min(axis, values.size() - 1)];
}

std::int64_t divide_rounding_up(std::int64_t value, std::int64_t divisor) { return (value + divisor - 1) / divisor; }

/// A window along one spatial axis.
struct AxisGeometry {
    std::int64_t kernel;
    std::int64_t stride;
    std::int64_t pad;
    std::int64_t pad_end;
    std::int64_t dilation;

    AxisGeometry(const SlidingWindow& window, std::size_t axis)
        : kernel(get_axis_value(window.kernel, axis, 1)),
          stride(get_axis_value(window.stride, axis, 1)),
          pad(get_axis_value(window.pad, axis, 0)),
          pad_end(get_axis_value(window.pad_end, axis, pad)),
          dilation(get_axis_value(window.dilation, axis, 1)) {}

    [[nodiscard]] std::int64_t dilated_kernel() const { return (kernel - 1) * dilation + 1; }
};

std::size_t count_spatial_axes(const Shape& input) {
    if (input.rank() <= kFirstSpatialAxis || input.rank() > kFirstSpatialAxis + kMaxSpatialAxes) {
        throw InputError("input shape {} has rank {}; expected a batch axis, a channel axis and 1 to 3 spatial axes",
                         to_string(input), input.rank());
    }
    return input.rank() - kFirstSpatialAxis;
}

void check_window(const SlidingWindow& window, const Shape& input) {
    if (window.kernel.empty()) throw InputError("\"kernel\" is missing");
    check_axis_values("kernel", window.kernel, 1, input);
    check_axis_values("stride", window.stride, 1, input);
    check_axis_values("pad", window.pad, 0, input);
    check_axis_values("pad_end", window.pad_end, 0, input);
    check_axis_values("dilation", window.dilation, 1, input);
}

std::int64_t count_window_positions(const SlidingWindow& window, const Shape& input, std::size_t axis, bool ceil_mode) {
    const AxisGeometry geometry(window, axis);
    const std::int64_t size = input[kFirstSpatialAxis + axis];
    if (window.same) return divide_rounding_up(size, geometry.stride);
    const std::int64_t max_offset = size + geometry.pad + geometry.pad_end - geometry.dilated_kernel();
    if (max_offset + (ceil_mode ? geometry.stride - 1 : 0) < 0) {
        throw InputError("kernel size {} does not fit the input shape {}; use a larger input",
                         geometry.dilated_kernel(), to_string(input));
    }
    if (geometry.stride == 1) return max_offset + 1;
    if (!ceil_mode) return max_offset / geometry.stride + 1;
    const std::int64_t step_count = divide_rounding_up(max_offset, geometry.stride);
    const bool last_starts_in_padding = step_count * geometry.stride >= size + geometry.pad;
    return last_starts_in_padding ? step_count : step_count + 1;
}

/// The last spatial axis is the width, whatever their number.
Window make_window_from_axes(const Shape& input, auto make_axis) {
    Window window;
    const std::array axes{&window.depth, &window.height, &window.width};
    const std::size_t axis_count = input.rank() - kFirstSpatialAxis;
    for (std::size_t axis = 0; axis < axis_count; ++axis) *axes[kMaxSpatialAxes - axis_count + axis] = make_axis(axis);
    return window;
}

}  // namespace

void check_axis_values(std::string_view attribute, const PerAxis& values, std::int32_t min_value, const Shape& input) {
    const std::size_t axis_count = count_spatial_axes(input);
    if (values.size() > 1 && values.size() != axis_count) {
        throw InputError("{} has {} values, but the input has {} spatial axes", attribute, values.size(), axis_count);
    }
    for (const std::int32_t value : values) {
        if (value < min_value) throw InputError("{} is {}, but must be at least {}", attribute, value, min_value);
    }
}

Shape infer_windowed_shape(const Shape& input, const SlidingWindow& window, bool ceil_mode) {
    const std::size_t axis_count = count_spatial_axes(input);
    check_window(window, input);
    Shape output = input;
    for (std::size_t axis = 0; axis < axis_count; ++axis) {
        output[kFirstSpatialAxis + axis] = count_window_positions(window, input, axis, ceil_mode);
    }
    return output;
}

Shape infer_transposed_shape(const Shape& input, const SlidingWindow& window, const PerAxis& output_pad) {
    const std::size_t axis_count = count_spatial_axes(input);
    check_window(window, input);
    Shape output = input;
    for (std::size_t axis = 0; axis < axis_count; ++axis) {
        const AxisGeometry geometry(window, axis);
        std::int64_t& size = output[kFirstSpatialAxis + axis];
        if (size > kMaxElements / geometry.stride) {
            throw InputError("input size {} at stride {} is too large: the limit is 2^53", size, geometry.stride);
        }
        const std::int64_t padding = geometry.pad + geometry.pad_end - get_axis_value(output_pad, axis, 0);
        size =
            window.same ? size * geometry.stride : (size - 1) * geometry.stride + geometry.dilated_kernel() - padding;
    }
    return output;
}

Shape infer_adaptive_shape(const Shape& input, const PerAxis& output_sizes) {
    const std::size_t axis_count = count_spatial_axes(input);
    check_axis_values("output", output_sizes, 1, input);
    Shape output = input;
    for (std::size_t axis = 0; axis < axis_count; ++axis) {
        output[kFirstSpatialAxis + axis] = get_axis_value(output_sizes, axis, 1);
    }
    return output;
}

Window make_window(const SlidingWindow& window, const Shape& input, const Shape& output) {
    return make_window_from_axes(input, [&](std::size_t axis) {
        const AxisGeometry geometry(window, axis);
        const std::int64_t input_size = input[kFirstSpatialAxis + axis];
        const std::int64_t output_size = output[kFirstSpatialAxis + axis];
        const std::int64_t padded_size = (output_size - 1) * geometry.stride + geometry.dilated_kernel();
        const std::int64_t pad =
            window.same ? divide_rounding_up(padded_size - input_size, 2) : std::max(geometry.pad, geometry.pad_end);
        return WindowAxis{.input = static_cast<double>(input_size),
                          .output = static_cast<double>(output_size),
                          .filter = static_cast<double>(geometry.kernel),
                          .stride = static_cast<double>(geometry.stride),
                          .pad = static_cast<double>(std::max<std::int64_t>(pad, 0)),
                          .dilation = static_cast<double>(geometry.dilation)};
    });
}

Window make_adaptive_window(const Shape& input, const Shape& output) {
    return make_window_from_axes(input, [&](std::size_t axis) {
        const std::int64_t input_size = input[kFirstSpatialAxis + axis];
        const std::int64_t output_size = output[kFirstSpatialAxis + axis];
        return WindowAxis{.input = static_cast<double>(input_size),
                          .output = static_cast<double>(output_size),
                          .filter = static_cast<double>(divide_rounding_up(input_size, output_size)),
                          .stride = static_cast<double>(std::max<std::int64_t>(input_size / output_size, 1))};
    });
}

double count_filter_taps(const SlidingWindow& window, const Shape& input) {
    double tap_count = 1;
    for (std::size_t axis = 0; kFirstSpatialAxis + axis < input.rank(); ++axis) {
        tap_count *= static_cast<double>(get_axis_value(window.kernel, axis, 1));
    }
    return tap_count;
}

}  // namespace layersim
