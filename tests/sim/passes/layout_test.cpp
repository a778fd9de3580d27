#include <doctest/doctest.h>

#include <format>

#include "tests/sim/scenarios.hpp"

namespace layersim {
namespace {

struct ConvSizes {
    std::int64_t out_channels;
    std::int32_t kernel = 3;
    std::int64_t groups = 1;
};

/// The layout that torch.compile selects for these convolutions, followed by `relu_count` activations.
Layout select_compiled_layout(const Shape& sample, std::initializer_list<ConvSizes> convs, std::string_view mode,
                              int relu_count = 0) {
    Network network;
    LayerId last = network.add("x", InputOp{}, {}, make_batched_extents(sample));
    for (const ConvSizes& conv : convs) {
        const SlidingWindow window{.kernel = {conv.kernel}, .same = true};
        last = network.add("conv", ConvOp{.out_channels = conv.out_channels, .groups = conv.groups, .window = window},
                           {last});
    }
    for (int index = 0; index < relu_count; ++index) last = network.add("relu", PointwiseOp{}, {last});
    return predict_settings(network, std::format("gpu=a100,framework=pytorch-compile,mode={}", mode)).setup.layout;
}

TEST_CASE("in training, Inductor keeps NCHW for grouped, narrowing or only small convolutions") {
    const Shape image{64, 8, 8};
    CHECK(select_compiled_layout(image, {{128}}, "training") == Layout::nhwc);
    CHECK(select_compiled_layout(image, {{128}, {128, 3, 128}}, "training") == Layout::nhwc);
    CHECK(select_compiled_layout(image, {{128}, {128, 3, 4}}, "training") == Layout::nchw);
    CHECK(select_compiled_layout(image, {{128}, {64}}, "training") == Layout::nchw);
    CHECK(select_compiled_layout(image, {{128}, {65}}, "training") == Layout::nhwc);
    CHECK(select_compiled_layout(image, {{128}, {64, 1}}, "training") == Layout::nhwc);
    CHECK(select_compiled_layout(image, {{64}, {64}}, "training") == Layout::nchw);
}

TEST_CASE("in inference, Inductor weighs the FLOPs of each class of convolution") {
    const Shape image{64, 8, 8};
    // The grouped convolution loses 0.358 of its FLOPs and the small one gains 0.217: the ratio breaks even at 0.606.
    CHECK(select_compiled_layout(image, {{64}, {76, 3, 2}}, "inference") == Layout::nhwc);  // 38 / 64
    CHECK(select_compiled_layout(image, {{64}, {78, 3, 2}}, "inference") == Layout::nchw);  // 39 / 64
}

TEST_CASE("Inductor keeps NCHW where convolutions are rare or not two-dimensional") {
    CHECK(select_compiled_layout({64, 8, 8}, {{128}}, "inference", 290) == Layout::nhwc);
    CHECK(select_compiled_layout({64, 8, 8}, {{128}}, "inference", 300) == Layout::nchw);
    CHECK(select_compiled_layout({64, 8, 8, 8}, {{128}}, "inference") == Layout::nchw);
}

}  // namespace
}  // namespace layersim
