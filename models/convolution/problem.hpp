#pragma once

#include <expected>
#include <string_view>

#include "models/convolution/library_features.hpp"
#include "models/kernel.hpp"
#include "models/operator.hpp"
#include "models/rates.hpp"

namespace layersim {

/// One group of a convolution in one pass: the input of every algorithm. Sizes are those of the forward pass.
struct ConvProblem {
    double batch = 1;
    double channels = 1;  ///< Of one group.
    double filters = 1;   ///< Of one group.
    double groups = 1;    ///< Read only by kernels that cover all groups in one launch.
    Window window;
    DataType type = DataType::fp32;
    Pass pass = Pass::forward;
    Layout layout = Layout::nchw;
    CacheState cache = CacheState::repeated;
    LibraryFeatures library;

    [[nodiscard]] double input_bytes() const {
        return batch * channels * window.input_pixels() * get_element_bytes(type);
    }
    [[nodiscard]] double output_bytes() const {
        return batch * filters * window.output_pixels() * get_element_bytes(type);
    }
    [[nodiscard]] double filter_bytes() const { return filters * patch_size() * get_element_bytes(type); }
    /// The number of input elements that one output element depends on.
    [[nodiscard]] double patch_size() const { return channels * window.filter_taps(); }
    /// The output pixels of the whole batch.
    [[nodiscard]] double output_positions() const { return batch * window.output_pixels(); }
    [[nodiscard]] double flops() const { return 2 * output_positions() * patch_size() * filters; }

    /// The product of the strides: 4 for a stride of 2 in two dimensions.
    [[nodiscard]] double stride_area() const {
        return window.depth.stride * window.height.stride * window.width.stride;
    }
    [[nodiscard]] bool is_strided() const { return stride_area() > 1; }
    [[nodiscard]] bool is_dilated() const {
        return window.depth.dilation * window.height.dilation * window.width.dilation > 1;
    }
    [[nodiscard]] bool is_volumetric() const { return window.depth.input > 1 || window.depth.filter > 1; }
    [[nodiscard]] bool is_pointwise() const { return window.filter_taps() == 1; }
    [[nodiscard]] bool is_depthwise() const { return groups > 1 && channels == 1; }
};

inline ConvProblem make_group_problem(const Operator& op, const Convolution& conv, const Device& device) {
    return {.batch = conv.batch,
            .channels = conv.channels / conv.groups,
            .filters = conv.filters / conv.groups,
            .groups = conv.groups,
            .window = conv.window,
            .type = op.type,
            .pass = op.pass,
            .layout = op.layout,
            .cache = op.cache,
            .library = get_library_features(device)};
}

/// Success where an algorithm supports a problem, and otherwise the reason, such as "needs a 3x3 filter".
using SupportResult = std::expected<void, std::string_view>;

/// Rounds a channel count up to a whole number of 16-byte loads.
inline double pad_channels(double channels, DataType type) {
    return round_up(channels, kMaxLoadBytes / get_element_bytes(type));
}

/// The arithmetic type of kernels on the CUDA cores: fp32, unless the GPU runs the tensors' type there natively.
inline DataType get_simt_type(const ConvProblem& problem, const Gpu& gpu) {
    return uses_matrix_units(gpu, problem.type) ? DataType::fp32 : problem.type;
}

}  // namespace layersim
