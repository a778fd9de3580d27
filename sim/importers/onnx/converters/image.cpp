#include <cmath>
#include <numeric>

#include "sim/graph/window.hpp"
#include "sim/importers/onnx/converters/converters.hpp"

// Convolutions, pools, and operators that resample images.

namespace layersim::onnx {
namespace {

using Kind = CopyOp::Kind;

PerAxis to_per_axis(std::span<const std::int64_t> values) {
    if (values.size() > 3) throw InputError("the window has {} spatial axes, and at most 3 are modeled", values.size());
    PerAxis result;
    for (const std::int64_t value : values) result.push_back(to_int32(value));
    return result;
}

SlidingWindow parse_window(const NodeContext& node, const Integers& kernel) {
    SlidingWindow window{.kernel = to_per_axis(kernel),
                         .stride = to_per_axis(node.get_ints_attribute("strides")),
                         .dilation = to_per_axis(node.get_ints_attribute("dilations")),
                         .same = node.get_string_attribute("auto_pad").starts_with("SAME")};
    const Integers pads = node.get_ints_attribute("pads");
    const auto begin_pads = std::span(pads).first(pads.size() / 2);
    const auto end_pads = std::span(pads).subspan(pads.size() / 2);
    window.pad = to_per_axis(begin_pads);
    if (!std::ranges::equal(begin_pads, end_pads)) window.pad_end = to_per_axis(end_pads);
    return window;
}

/// ConvTranspose may specify output_shape instead of pads.
void infer_transposed_padding(ConvOp& conv, const Shape& image, const Integers& sizes) {
    conv.window.same = false;
    conv.window.pad = conv.window.pad_end = conv.output_pad = {};
    const Shape unpadded = conv.infer_output_shape(image);
    const std::size_t axes = unpadded.rank() - 2;
    if (sizes.size() < axes) throw InputError("output_shape has {} values, expected {}", sizes.size(), axes);
    for (std::size_t axis = 0; axis < axes; ++axis) {
        const std::int32_t excess = to_int32(unpadded[2 + axis] - sizes[sizes.size() - axes + axis]);
        conv.window.pad.push_back(std::max(excess, 0) / 2);
        conv.window.pad_end.push_back(std::max(excess, 0) - std::max(excess, 0) / 2);
        conv.output_pad.push_back(excess < 0 ? to_int32(-std::int64_t{excess}) : 0);
    }
}

Shape make_image_shape(const Shape& image, std::int64_t channels, const Shape& spatial) {
    return concat_shapes({image[image.normalize_axis(0)], channels}, spatial);
}

template <Pooling::Kind kind, bool is_global>
void convert_pool(NodeContext& node) {
    const Value result = add_pool(node, node.input(), kind, is_global);
    node.set_output(result);
    node.set_auxiliary_output(1, result.shape, DataType::int64);
}

void convert_quantized_conv(NodeContext& node, std::size_t filter_input, bool bias) {
    mark_quantized(node, node.input().type);
    node.set_output(add_conv(node, node.input(), node.input(filter_input), bias));
}

/// A gather at the offsets, followed by a convolution.
void convert_deform_conv(NodeContext& node) {
    const Value sampled = node.add_layer(CopyOp{Kind::gather}, {node.input(0), node.input(2)});
    node.set_output(add_conv(node, sampled, node.input(1), node.has_input(3)));
}

void convert_causal_conv(NodeContext& node) {
    const Value& filter = node.input(1);
    const std::int32_t dilation = to_int32(node.get_int_attribute("dilation", 1));
    const std::int32_t state_length = to_int32(to_dimension((filter.dim(2) - 1.0) * dilation));
    const ConvOp conv{
        .out_channels = filter.dim(0),
        .in_channels = filter.dim(0),
        .groups = filter.dim(0),
        .window = {.kernel = {to_int32(filter.dim(2))}, .pad = {state_length}, .pad_end = {0}, .dilation = {dilation}},
        .bias = node.has_input(2)};
    const Value result =
        node.input().is_empty() ? node.input() : node.builder().add_weighted_layer(conv, node.input(), filter);
    const bool has_activation = node.get_string_attribute("activation", "none") != "none";
    node.set_output(has_activation ? add_pointwise(node, PointwiseOp::Function::silu, {result}) : result);
    node.set_auxiliary_output(1, make_image_shape(result.shape, filter.dim(0), {state_length}));
}

void convert_max_unpool(NodeContext& node) {
    const ConvOp inverse{.out_channels = node.input().dim(1),
                         .window = parse_window(node, node.get_ints_attribute("kernel_shape")),
                         .transposed = true};
    const Shape shape =
        node.has_input(2) ? Shape(node.get_input_integers(2)) : inverse.infer_output_shape(node.input().shape);
    node.set_output(node.add_layer(CopyOp{Kind::scatter}, {node.input(0), node.input(1)}, shape));
}

/// The `axes` attribute, or all axes. There must be `value_count` of them.
std::vector<std::size_t> get_resized_axes(const NodeContext& node, std::size_t value_count) {
    const Shape& shape = node.input().shape;
    std::vector<std::size_t> axes;
    for (const std::int64_t position : node.get_ints_attribute("axes")) axes.push_back(shape.normalize_axis(position));
    if (axes.empty()) {
        axes.resize(shape.rank());
        std::iota(axes.begin(), axes.end(), 0);
    }
    if (axes.size() != value_count) {
        throw InputError("sizes or scales has {} values for {} axes", value_count, axes.size());
    }
    return axes;
}

Shape apply_scales(const NodeContext& node, const Numbers& scales) {
    Shape shape = node.input().shape;
    for (std::size_t index = 0; const std::size_t axis : get_resized_axes(node, scales.size())) {
        constexpr double kRoundingTolerance =
            1 + 1e-7;  // An fp32 scale such as 0.7 is slightly below its decimal value.
        const double scale = scales[index++];
        shape[axis] = to_dimension(shape[axis] * scale * (scale == std::floor(scale) ? 1 : kRoundingTolerance));
    }
    return shape;
}

Shape apply_sizes(const NodeContext& node, const Integers& sizes) {
    const std::string_view policy = node.get_string_attribute("keep_aspect_ratio_policy", "stretch");
    const std::vector<std::size_t> axes = get_resized_axes(node, sizes.size());
    Shape shape = node.input().shape;
    Numbers ratios;
    for (const std::size_t axis : axes) ratios.push_back(static_cast<double>(sizes[ratios.size()]) / shape[axis]);
    for (std::size_t index = 0; const std::size_t axis : axes) {
        const double ratio = policy == "not_larger" ? std::ranges::min(ratios) : std::ranges::max(ratios);
        shape[axis] = policy == "stretch" ? sizes[index++] : to_dimension(std::round(ratio * shape[axis]));
    }
    return shape;
}

void convert_resize(NodeContext& node) {
    const std::size_t scales_input = node.proto().inputs.size() == 2 ? 1 : 2;
    Shape shape;
    if (node.has_input(3) && !node.input(3).is_empty()) {
        shape = apply_sizes(node, node.get_input_integers(3));
    } else {
        const std::optional<Attribute> scales_attribute = node.find_attribute("scales");
        shape = apply_scales(node, scales_attribute ? scales_attribute->floats : node.get_input_numbers(scales_input));
    }
    const Kind kind = node.get_string_attribute("mode", "nearest") == "nearest" ? Kind::resize : Kind::interpolate;
    node.set_output(node.add_layer(CopyOp{kind}, {node.input()}, shape));
}

void convert_block_rearrangement(NodeContext& node, bool to_space) {
    const Value& image = node.input();
    const std::int64_t block = node.get_positive_attribute("blocksize");
    const double spatial_scale = to_space ? block : 1.0 / block;
    const auto scale_dimension = [](std::int64_t size, double factor) {
        return to_dimension(std::round(size * factor));
    };
    const Shape shape =
        make_image_shape(image.shape, scale_dimension(image.dim(1), 1 / (spatial_scale * spatial_scale)),
                         {scale_dimension(image.dim(2), spatial_scale), scale_dimension(image.dim(3), spatial_scale)});
    if (shape.elements() != image.shape.elements()) {
        throw InputError("blocksize {} does not divide input shape {}", block, to_string(image.shape));
    }
    node.set_output(node.add_layer(CopyOp{Kind::gather}, {image}, shape));
}

void convert_grid_sample(NodeContext& node) {
    const Value& grid = node.input(1);
    const Shape shape =
        make_image_shape(grid.shape, node.input().dim(1), slice_shape(grid.shape, 1, grid.shape.normalize_axis(-1)));
    node.set_output(node.add_layer(CopyOp{Kind::resize}, {node.input(), grid}, shape));
}

void convert_affine_grid(NodeContext& node) {
    const Shape size(node.get_input_integers(1));
    const Shape spatial = slice_shape(size, 2, kMaxRank);
    const Shape shape = concat_shapes(concat_shapes({size[size.normalize_axis(0)]}, spatial),
                                      {static_cast<std::int64_t>(spatial.rank())});
    node.set_output(node.add_layer(CopyOp{Kind::fill}, {node.input()}, shape));
}

void convert_roi_pool(NodeContext& node, const Shape& spatial) {
    const Shape shape = make_image_shape(node.input(1).shape, node.input().dim(1), spatial);
    node.set_output(node.add_layer(CopyOp{Kind::gather}, {node.input(0), node.input(1)}, shape));
}

void convert_col2im(NodeContext& node) {
    const double block = Shape(node.get_input_integers(2)).elements();
    const Shape shape = make_image_shape(node.input().shape, to_dimension(node.input().dim(1) / block),
                                         Shape(node.get_input_integers(1)));
    node.set_output(node.add_layer(CopyOp{Kind::scatter}, {node.input()}, shape));
}

constexpr auto kImageConverters = std::to_array<ConverterEntry>({
    {"AffineGrid", convert_affine_grid},
    {"AveragePool", convert_pool<Pooling::Kind::average, false>},
    {"CausalConvWithState", convert_causal_conv},
    {"CenterCropPad",
     [](NodeContext& node) {
         node.set_output(
             node.add_layer(CopyOp{Kind::pad}, {node.input()}, apply_sizes(node, node.get_input_integers(1))));
     }},
    {"Col2Im", convert_col2im},
    {"Conv",
     [](NodeContext& node) { node.set_output(add_conv(node, node.input(0), node.input(1), node.has_input(2))); }},
    {"ConvInteger", [](NodeContext& node) { convert_quantized_conv(node, 1, false); }},
    {"ConvTranspose",
     [](NodeContext& node) { node.set_output(add_conv(node, node.input(0), node.input(1), node.has_input(2), true)); }},
    {"DeformConv", convert_deform_conv},
    {"DepthToSpace", [](NodeContext& node) { convert_block_rearrangement(node, true); }},
    {"GlobalAveragePool", convert_pool<Pooling::Kind::average, true>},
    {"GlobalLpPool", convert_pool<Pooling::Kind::average, true>},
    {"GlobalMaxPool", convert_pool<Pooling::Kind::max, true>},
    {"GridSample", convert_grid_sample},
    {"LpPool", convert_pool<Pooling::Kind::average, false>},
    {"MaxPool", convert_pool<Pooling::Kind::max, false>},
    {"MaxRoiPool", [](NodeContext& node) { convert_roi_pool(node, Shape(node.get_ints_attribute("pooled_shape"))); }},
    {"MaxUnpool", convert_max_unpool},
    {"QLinearConv", [](NodeContext& node) { convert_quantized_conv(node, 3, node.has_input(8)); }},
    {"Resize", convert_resize},
    {"RoiAlign",
     [](NodeContext& node) {
         convert_roi_pool(node,
                          {node.get_int_attribute("output_height", 1), node.get_int_attribute("output_width", 1)});
     }},
    {"SpaceToDepth", [](NodeContext& node) { convert_block_rearrangement(node, false); }},
    {"Upsample", convert_resize},
});

}  // namespace

ConverterTable get_image_converters() { return kImageConverters; }

Value add_conv(NodeContext& node, const Value& image, const Value& filter, bool bias, bool transposed) {
    if (filter.shape.rank() != image.shape.rank() || filter.shape.rank() < 3 || filter.is_empty()) {
        throw InputError("filter shape {} is incompatible with input shape {}", to_string(filter.shape),
                         to_string(image.shape));
    }
    const std::int64_t groups = node.get_int_attribute("group", 1);
    const std::int64_t grouped_channels = to_dimension(1.0 * filter.shape[1] * groups);
    ConvOp conv{.out_channels = transposed ? grouped_channels : filter.shape[0],
                .in_channels = transposed ? filter.shape[0] : grouped_channels,
                .groups = groups,
                .window = parse_window(node, {filter.shape.begin() + 2, filter.shape.end()}),
                .bias = bias,
                .transposed = transposed};
    if (transposed) {
        conv.output_pad = to_per_axis(node.get_ints_attribute("output_padding"));
        if (const Integers sizes = node.get_ints_attribute("output_shape"); !sizes.empty()) {
            infer_transposed_padding(conv, image.shape, sizes);
        }
    }
    return node.builder().add_weighted_layer(conv, image, filter);
}

Value add_pool(NodeContext& node, const Value& image, Pooling::Kind kind, bool is_global) {
    if (is_global) return node.add_layer(PoolOp{.kind = kind, .output = {1}}, {image});
    return node.add_layer(PoolOp{.kind = kind,
                                 .window = parse_window(node, node.get_ints_attribute("kernel_shape")),
                                 .ceil = node.get_bool_attribute("ceil_mode")},
                          {image});
}

}  // namespace layersim::onnx
