#include <algorithm>
#include <cmath>
#include <map>

#include "sim/support/format.hpp"
#include "sim/zoo/families.hpp"

namespace layersim {
namespace {

using Function = PointwiseOp::Function;

constexpr std::int64_t kStemChannels = 64;
constexpr std::int64_t kExpansion = 4;
constexpr Filter kStemFilter{.size = 7, .stride = 2};
constexpr Filter kStemPool{.size = 3, .stride = 2};

/// A block's stage, and its index in that stage.
struct BlockIndex {
    int stage;
    int index;

    [[nodiscard]] std::int64_t planes() const { return kStemChannels << stage; }
    [[nodiscard]] std::int32_t stride() const { return stage > 0 && index == 0 ? 2 : 1; }
};

void for_each_block(const StageDepths& depths, auto&& add_block) {
    for (int stage = 0; const int depth : depths) {
        for (int index = 0; index < depth; ++index) add_block(BlockIndex{stage, index});
        ++stage;
    }
}

void add_block(CnnBuilder& net, const BlockIndex& block, const ResNetConfig& config) {
    const std::string scope = format_text("layer{}.{}.", block.stage + 1, block.index);
    const LayerId input = net.last();
    const std::int64_t channels = config.bottleneck ? kExpansion * block.planes() : block.planes();
    const bool has_projection = block.stride() != 1 || net.channels() != channels;
    if (config.bottleneck) {
        const std::int64_t width = block.planes() * config.group_width / kStemChannels * config.groups;
        net.conv(scope + "conv1", width).batch_norm(scope + "bn1").activation(scope + "relu");
        net.conv(scope + "conv2", width, {.size = 3, .stride = block.stride(), .groups = config.groups});
        net.batch_norm(scope + "bn2").activation(scope + "relu_1");
        net.conv(scope + "conv3", channels).batch_norm(scope + "bn3");
    } else {
        net.conv(scope + "conv1", channels, {.size = 3, .stride = block.stride()});
        net.batch_norm(scope + "bn1").activation(scope + "relu");
        net.conv(scope + "conv2", channels, {.size = 3}).batch_norm(scope + "bn2");
    }
    const LayerId residual = net.last();
    net.from(input);
    if (has_projection) net.conv_norm(scope + "downsample", channels, {.stride = block.stride()});
    net.join(scope + "add", PointwiseOp{.function = Function::add, .in_place = true}, residual);
    net.activation(scope + (config.bottleneck ? "relu_2" : "relu_1"));
}

/// Gluon names a layer by its scope, its type and how many of those came before.
class GluonNames {
public:
    std::string next_name(const std::string& stem) { return stem + std::to_string(counts_[stem]++); }

private:
    std::map<std::string, int> counts_;
};

void add_preactivation_block(CnnBuilder& net, const BlockIndex& block, GluonNames& names) {
    const auto name = [&](const char* type) {
        return names.next_name(format_text("stage{}_{}", block.stage + 1, type));
    };
    const auto activate = [&] { return net.batch_norm(name("batchnorm")).activation(name("activation")).last(); };
    const LayerId input = net.last();
    const LayerId activated = activate();
    net.conv(name("conv"), block.planes());
    activate();
    net.conv(name("conv"), block.planes(), {.size = 3, .stride = block.stride()});
    activate();
    const LayerId residual = net.conv(name("conv"), kExpansion * block.planes()).last();
    net.from(input);
    if (block.index == 0) {
        net.from(activated).conv(name("conv"), kExpansion * block.planes(), {.stride = block.stride()});
    }
    net.join(name("plus"), PointwiseOp{Function::add}, residual);
}

/// Caffe's BatchNorm only normalizes; a Scale layer holds the factor and the shift.
CnnBuilder& add_caffe_norm(CnnBuilder& net, const std::string& suffix) {
    return net.layer("bn" + suffix, NormOp{.weight = false, .bias = false})
        .layer("scale" + suffix, NormOp{.kind = NormOp::Kind::scale});
}

/// "2a", "2b", "2c" in a short stage, and "4a", "4b1", "4b2"... in a long one.
std::string make_caffe_label(const BlockIndex& block, const StageDepths& depths) {
    const int stage = block.stage + 2;
    const bool uses_letters = depths.at(static_cast<std::size_t>(block.stage)) <= 3 || block.index == 0;
    return uses_letters ? format_text("{}{:c}", stage, 'a' + block.index) : format_text("{}b{}", stage, block.index);
}

void add_caffe_block(CnnBuilder& net, const BlockIndex& block, const std::string& label) {
    const auto branch = [&](const char* branch_name, std::int64_t channels, const Filter& filter) -> CnnBuilder& {
        const std::string suffix = label + "_branch" + branch_name;
        return add_caffe_norm(net.conv("res" + suffix, channels, filter), suffix);
    };
    const LayerId input = net.last();
    if (block.index == 0) branch("1", kExpansion * block.planes(), {.stride = block.stride()});
    const LayerId shortcut = net.last();
    net.from(input);
    branch("2a", block.planes(), {.stride = block.stride()}).activation("res" + label + "_branch2a_relu");
    branch("2b", block.planes(), {.size = 3}).activation("res" + label + "_branch2b_relu");
    branch("2c", kExpansion * block.planes(), {});
    net.join("res" + label, PointwiseOp{Function::add}, shortcut).activation("res" + label + "_relu");
}

std::int64_t compute_regnet_block_width(const RegNetConfig& config, int block) {
    constexpr double kWidthMultiple = 8;
    const double continuous_width = config.first_width + config.width_slope * block;
    const double steps = std::round(std::log(continuous_width / config.first_width) / std::log(config.width_step));
    // Halves round to even, as in torchvision.
    return std::llround(std::nearbyint(config.first_width * std::pow(config.width_step, steps) / kWidthMultiple) *
                        kWidthMultiple);
}

void add_regnet_block(CnnBuilder& net, const BlockIndex& block, std::int64_t nominal_width,
                      const RegNetConfig& config) {
    constexpr std::int64_t kSqueezeRatio = 4;
    const std::string scope = format_text("trunk_output.block{0}.block{0}-{1}.", block.stage + 1, block.index);
    const std::int64_t group_width = std::min(config.group_width, nominal_width);
    const std::int64_t width = round_channels(static_cast<double>(nominal_width), group_width);
    const std::int32_t stride = block.index == 0 ? 2 : 1;
    const LayerId input = net.last();
    const std::int64_t in_channels = net.channels();

    if (block.index == 0) net.conv_norm(scope + "proj", width, {.stride = stride});
    const LayerId shortcut = net.last();
    net.from(input).conv_norm(scope + "f.a", width, {}, Function::relu);
    net.conv_norm(scope + "f.b", width, {.size = 3, .stride = stride, .groups = width / group_width}, Function::relu);
    if (config.squeeze_excite) net.squeeze_excite(scope + "f.se", in_channels / kSqueezeRatio, Function::relu);
    net.conv_norm(scope + "f.c", width, {});
    net.join(scope + "add", PointwiseOp{Function::add}, shortcut).activation(scope + "activation");
}

}  // namespace

void build_resnet(CnnBuilder& net, const StageDepths& depths, const ResNetConfig& config) {
    net.conv("conv1", kStemChannels, kStemFilter).batch_norm("bn1").activation("relu").max_pool("maxpool", kStemPool);
    for_each_block(depths, [&](const BlockIndex& block) { add_block(net, block, config); });
    net.adaptive_pool("avgpool").flatten().linear("fc");
}

void build_resnet_v2(CnnBuilder& net, const StageDepths& depths) {
    net.layer("batchnorm0", NormOp{.weight = false, .bias = false}).conv("conv0", kStemChannels, kStemFilter);
    net.batch_norm("batchnorm1").activation("relu0").max_pool("pool0", kStemPool);
    GluonNames names;
    for_each_block(depths, [&](const BlockIndex& block) { add_preactivation_block(net, block, names); });
    net.batch_norm("batchnorm2").activation("relu1").adaptive_pool("pool1").flatten().linear("dense0");
}

void build_resnet_caffe(CnnBuilder& net, const StageDepths& depths) {
    add_caffe_norm(net.conv("conv1", kStemChannels, kStemFilter), "_conv1").activation("conv1_relu");
    net.max_pool("pool1", {.size = 3, .stride = 2, .pad = 0}, true);
    // Caffe puts a split layer after each blob that two layers read.
    std::string split = "pool1_pool1_0_split";
    for_each_block(depths, [&](const BlockIndex& block) {
        const std::string label = make_caffe_label(block, depths);
        add_caffe_block(net.layer(split, ViewOp{}), block, label);
        split = format_text("res{0}_res{0}_relu_0_split", label);
    });
    net.adaptive_pool("pool5").flatten().linear("fc1000").layer("prob", SoftmaxOp{});
}

void build_regnet(CnnBuilder& net, const RegNetConfig& config) {
    constexpr std::int64_t kRegNetStem = 32;
    net.conv_norm("stem", kRegNetStem, {.size = 3, .stride = 2}, Function::relu);
    BlockIndex block{.stage = -1, .index = 0};
    for (int block_index = 0; block_index < config.depth; ++block_index) {
        const std::int64_t width = compute_regnet_block_width(config, block_index);
        const bool new_stage = block_index == 0 || width != compute_regnet_block_width(config, block_index - 1);
        block = new_stage ? BlockIndex{block.stage + 1, 0} : BlockIndex{block.stage, block.index + 1};
        add_regnet_block(net, block, width, config);
    }
    net.adaptive_pool("avgpool").flatten().linear("fc");
}

}  // namespace layersim
