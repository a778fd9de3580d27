#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "models/operator.hpp"

namespace layersim {

/// The coarse classification of layers that all profilers and frameworks agree on.
enum class LayerKind : std::uint8_t {
    other,
    conv,
    linear,
    attention,
    norm,
    scale,
    activation,
    add,
    mul,
    pool,
    concat,
    softmax,
    dropout,
    view,  ///< Launches no kernel: an input, a reshape, or a split of a tensor among its consumers.
};

Names get_names(LayerKind kind);

/// The kind of the last recognized word in a type or name: "FullyConnected", "stage1/conv2/Relu", "bn2a".
LayerKind classify_layer(std::string_view text);

/// The layers in a fused name, such as "Conv_0 + Relu_1". A plain name gives itself.
std::vector<std::string_view> split_fused_name(std::string_view name);

/// The convolution algorithm that a cuDNN kernel belongs to, where its name identifies one.
std::optional<ConvAlgorithm> infer_conv_algorithm(std::string_view kernel_name);

/// The pass of a convolution that a cuDNN or MIOpen kernel belongs to, where its name identifies one.
std::optional<Pass> infer_backward_pass(std::string_view kernel_name);

}  // namespace layersim
