#include "sim/support/format.hpp"
#include "sim/zoo/families.hpp"

namespace layersim {
namespace {

using Function = PointwiseOp::Function;

constexpr std::int64_t kMobileStemChannels = 32;
constexpr std::int64_t kHeadChannels = 1280;

/// A sequence of inverted residual blocks. Only its first has the stride.
struct Stage {
    std::int64_t expansion;
    std::int64_t channels;
    int blocks;
    std::int32_t stride;
    std::int32_t filter = 3;
};

/// The expansion and depthwise convolutions. Returns the index of the block's next module.
int add_depthwise(CnnBuilder& net, const std::string& scope, const Stage& stage, int block, Function function) {
    const std::int64_t width = stage.expansion * net.channels();
    int module_index = 0;
    if (stage.expansion != 1) net.conv_norm(scope + std::to_string(module_index++), width, {}, function);
    const Filter depthwise{.size = stage.filter, .stride = block == 0 ? stage.stride : 1, .groups = width};
    net.conv_norm(scope + std::to_string(module_index++), width, depthwise, function);
    return module_index;
}

void add_head(CnnBuilder& net, int index, Function function) {
    net.conv_norm(format_text("features.{}", index), kHeadChannels, {}, function).adaptive_pool("avgpool").flatten();
    net.dropout("classifier.0").linear("classifier.1");
}

}  // namespace

void build_mobilenet_v2(CnnBuilder& net) {
    constexpr auto kStages = std::to_array<Stage>(
        {{1, 16, 1, 1}, {6, 24, 2, 2}, {6, 32, 3, 2}, {6, 64, 4, 2}, {6, 96, 3, 1}, {6, 160, 3, 2}, {6, 320, 1, 1}});
    net.conv_norm("features.0", kMobileStemChannels, {.size = 3, .stride = 2}, Function::relu6);
    int index = 1;
    for (const Stage& stage : kStages) {
        for (int block = 0; block < stage.blocks; ++block, ++index) {
            const std::string scope = format_text("features.{}.conv.", index);
            const LayerId input = net.last();
            const int module_index = add_depthwise(net, scope, stage, block, Function::relu6);
            net.conv(scope + std::to_string(module_index), stage.channels)
                .batch_norm(scope + std::to_string(module_index + 1));
            if (block > 0) net.join(format_text("features.{}.add", index), PointwiseOp{Function::add}, input);
        }
    }
    add_head(net, index, Function::relu6);
}

void build_efficientnet_b0(CnnBuilder& net) {
    constexpr auto kStages = std::to_array<Stage>({{1, 16, 1, 1, 3},
                                                   {6, 24, 2, 2, 3},
                                                   {6, 40, 2, 2, 5},
                                                   {6, 80, 3, 2, 3},
                                                   {6, 112, 3, 1, 5},
                                                   {6, 192, 4, 2, 5},
                                                   {6, 320, 1, 1, 3}});
    net.conv_norm("features.0", kMobileStemChannels, {.size = 3, .stride = 2}, Function::silu);
    int index = 1;
    for (const Stage& stage : kStages) {
        for (int block = 0; block < stage.blocks; ++block) {
            const std::string scope = format_text("features.{}.{}.block.", index, block);
            const LayerId input = net.last();
            const std::int64_t squeezed = net.channels() / 4;
            const int module_index = add_depthwise(net, scope, stage, block, Function::silu);
            net.squeeze_excite(scope + std::to_string(module_index), squeezed, Function::silu);
            net.conv_norm(scope + std::to_string(module_index + 1), stage.channels, {});
            if (block > 0) net.join(format_text("features.{}.{}.add", index, block), PointwiseOp{Function::add}, input);
        }
        ++index;
    }
    add_head(net, index, Function::silu);
}

}  // namespace layersim
