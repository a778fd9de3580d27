#include "sim/zoo/cnn_builder.hpp"

#include <algorithm>
#include <utility>

namespace layersim {
namespace {

constexpr std::int64_t kImageChannels = 3;

SlidingWindow make_sliding_window(const Filter& filter) {
    SlidingWindow window{.kernel = {filter.size}};
    if (filter.stride != 1) window.stride = {filter.stride};
    if (filter.pad != 0) window.pad = {filter.pad};
    return window;
}

}  // namespace

CnnBuilder::CnnBuilder(std::string name, const Shape& image)
    : network_({.name = std::move(name)}), last_(network_.add("input", InputOp{}, {}, make_batched_extents(image))) {}

CnnBuilder& CnnBuilder::from(LayerId id) {
    last_ = id;
    return *this;
}

CnnBuilder& CnnBuilder::layer(std::string name, Operation operation) {
    return from(network_.add(std::move(name), std::move(operation), {last_}));
}

CnnBuilder& CnnBuilder::join(std::string name, Operation operation, LayerId other) {
    return from(network_.add(std::move(name), std::move(operation), {other, last_}));
}

CnnBuilder& CnnBuilder::conv(std::string name, std::int64_t out_channels, const Filter& filter) {
    const bool is_first = !std::exchange(has_conv_, true);
    return layer(std::move(name), ConvOp{.out_channels = out_channels,
                                         .in_channels = is_first ? kImageChannels : channels(),
                                         .groups = filter.groups,
                                         .window = make_sliding_window(filter),
                                         .bias = filter.bias});
}

CnnBuilder& CnnBuilder::batch_norm(std::string name) { return layer(std::move(name), NormOp{}); }

CnnBuilder& CnnBuilder::activation(std::string name, Function function) {
    return layer(std::move(name), PointwiseOp{.function = function, .in_place = true});
}

CnnBuilder& CnnBuilder::conv_norm(const std::string& scope, std::int64_t out_channels, const Filter& filter,
                                  std::optional<Function> function) {
    conv(scope + ".0", out_channels, filter).batch_norm(scope + ".1");
    return function ? activation(scope + ".2", *function) : *this;
}

CnnBuilder& CnnBuilder::squeeze_excite(const std::string& scope, std::int64_t squeezed_channels, Function function) {
    const LayerId features = last_;
    const std::int64_t width = channels();
    return adaptive_pool(scope + ".avgpool")
        .conv(scope + ".fc1", squeezed_channels, {.bias = true})
        .activation(scope + ".activation", function)
        .conv(scope + ".fc2", width, {.bias = true})
        .layer(scope + ".scale_activation", PointwiseOp{Function::sigmoid})
        .join(scope + ".mul", PointwiseOp{Function::mul}, features);
}

CnnBuilder& CnnBuilder::max_pool(std::string name, const Filter& window, bool ceil) {
    return layer(std::move(name), PoolOp{.window = make_sliding_window(window), .ceil = ceil});
}

CnnBuilder& CnnBuilder::adaptive_pool(std::string name, std::int32_t size) {
    return layer(std::move(name), PoolOp{.kind = Pooling::Kind::average, .output = {size}});
}

CnnBuilder& CnnBuilder::flatten() { return layer("flatten", ViewOp{.kind = ViewOp::Kind::flatten}); }

CnnBuilder& CnnBuilder::dropout(std::string name) { return layer(std::move(name), PointwiseOp{Function::dropout}); }

CnnBuilder& CnnBuilder::linear(std::string name, std::int64_t out_features) {
    return layer(std::move(name), LinearOp{.out_features = out_features, .bias = true});
}

std::int64_t round_channels(double channels, std::int64_t divisor) {
    constexpr double kMinFraction = 0.9;
    const auto nearest = static_cast<std::int64_t>(channels + static_cast<double>(divisor) / 2) / divisor * divisor;
    const std::int64_t rounded = std::max(nearest, divisor);
    return static_cast<double>(rounded) < kMinFraction * channels ? rounded + divisor : rounded;
}

}  // namespace layersim
