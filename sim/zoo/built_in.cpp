#include "sim/zoo/built_in.hpp"

#include "sim/graph/sizes.hpp"
#include "sim/zoo/families.hpp"

namespace layersim {
namespace {

struct BuiltInNetwork {
    std::string_view name;
    void (*build)(CnnBuilder& net);
};

constexpr StageDepths kResNet18{2, 2, 2, 2};
constexpr StageDepths kResNet50{3, 4, 6, 3};
constexpr StageDepths kResNet101{3, 4, 23, 3};
constexpr StageDepths kResNet152{3, 8, 36, 3};
constexpr StageDepths kVgg11{1, 1, 2, 2};
constexpr StageDepths kVgg13{2, 2, 2, 2};
constexpr StageDepths kVgg16{2, 2, 3, 3};
constexpr StageDepths kVgg19{2, 2, 4, 4};

// clang-format off
constexpr auto kBuiltInNetworks = std::to_array<BuiltInNetwork>({
    {"alexnet", build_alexnet},
    {"densenet121", [](CnnBuilder& net) { build_densenet(net, {6, 12, 24, 16}); }},
    {"densenet161", [](CnnBuilder& net) { build_densenet(net, {6, 12, 36, 24}, 48); }},
    {"densenet169", [](CnnBuilder& net) { build_densenet(net, {6, 12, 32, 32}); }},
    {"densenet201", [](CnnBuilder& net) { build_densenet(net, {6, 12, 48, 32}); }},
    {"efficientnet_b0", build_efficientnet_b0},
    {"mobilenet_v2", build_mobilenet_v2},
    {"regnet_x_400mf", [](CnnBuilder& net) { build_regnet(net, {22, 24, 24.48, 2.54, 16}); }},
    {"regnet_x_800mf", [](CnnBuilder& net) { build_regnet(net, {16, 56, 35.73, 2.28, 16}); }},
    {"regnet_x_1_6gf", [](CnnBuilder& net) { build_regnet(net, {18, 80, 34.01, 2.25, 24}); }},
    {"regnet_x_3_2gf", [](CnnBuilder& net) { build_regnet(net, {25, 88, 26.31, 2.25, 48}); }},
    {"regnet_x_8gf", [](CnnBuilder& net) { build_regnet(net, {23, 80, 49.56, 2.88, 120}); }},
    {"regnet_x_16gf", [](CnnBuilder& net) { build_regnet(net, {22, 216, 55.59, 2.1, 128}); }},
    {"regnet_x_32gf", [](CnnBuilder& net) { build_regnet(net, {23, 320, 69.86, 2.0, 168}); }},
    {"regnet_y_400mf", [](CnnBuilder& net) { build_regnet(net, {16, 48, 27.89, 2.09, 8, true}); }},
    {"regnet_y_800mf", [](CnnBuilder& net) { build_regnet(net, {14, 56, 38.84, 2.4, 16, true}); }},
    {"regnet_y_1_6gf", [](CnnBuilder& net) { build_regnet(net, {27, 48, 20.71, 2.65, 24, true}); }},
    {"regnet_y_3_2gf", [](CnnBuilder& net) { build_regnet(net, {21, 80, 42.63, 2.66, 24, true}); }},
    {"regnet_y_8gf", [](CnnBuilder& net) { build_regnet(net, {17, 192, 76.82, 2.19, 56, true}); }},
    {"regnet_y_16gf", [](CnnBuilder& net) { build_regnet(net, {18, 200, 106.23, 2.48, 112, true}); }},
    {"regnet_y_32gf", [](CnnBuilder& net) { build_regnet(net, {20, 232, 115.89, 2.53, 232, true}); }},
    {"resnet18", [](CnnBuilder& net) { build_resnet(net, kResNet18, {.bottleneck = false}); }},
    {"resnet34", [](CnnBuilder& net) { build_resnet(net, kResNet50, {.bottleneck = false}); }},
    {"resnet50", [](CnnBuilder& net) { build_resnet(net, kResNet50); }},
    {"resnet101", [](CnnBuilder& net) { build_resnet(net, kResNet101); }},
    {"resnet152", [](CnnBuilder& net) { build_resnet(net, kResNet152); }},
    {"resnet101_caffe", [](CnnBuilder& net) { build_resnet_caffe(net, kResNet101); }},
    {"resnet152_v2", [](CnnBuilder& net) { build_resnet_v2(net, kResNet152); }},
    {"resnext50_32x4d", [](CnnBuilder& net) { build_resnet(net, kResNet50, {.groups = 32, .group_width = 4}); }},
    {"resnext101_32x4d", [](CnnBuilder& net) { build_resnet(net, kResNet101, {.groups = 32, .group_width = 4}); }},
    {"resnext101_32x8d", [](CnnBuilder& net) { build_resnet(net, kResNet101, {.groups = 32, .group_width = 8}); }},
    {"resnext101_64x4d", [](CnnBuilder& net) { build_resnet(net, kResNet101, {.groups = 64, .group_width = 4}); }},
    {"squeezenet1_0", build_squeezenet_1_0},
    {"squeezenet1_1", build_squeezenet_1_1},
    {"vgg11", [](CnnBuilder& net) { build_vgg(net, kVgg11); }},
    {"vgg13", [](CnnBuilder& net) { build_vgg(net, kVgg13); }},
    {"vgg16", [](CnnBuilder& net) { build_vgg(net, kVgg16); }},
    {"vgg19", [](CnnBuilder& net) { build_vgg(net, kVgg19); }},
    {"vgg11_bn", [](CnnBuilder& net) { build_vgg(net, kVgg11, true); }},
    {"vgg13_bn", [](CnnBuilder& net) { build_vgg(net, kVgg13, true); }},
    {"vgg16_bn", [](CnnBuilder& net) { build_vgg(net, kVgg16, true); }},
    {"vgg19_bn", [](CnnBuilder& net) { build_vgg(net, kVgg19, true); }},
    {"wide_resnet50_2", [](CnnBuilder& net) { build_resnet(net, kResNet50, {.group_width = 128}); }},
    {"wide_resnet101_2", [](CnnBuilder& net) { build_resnet(net, kResNet101, {.group_width = 128}); }},
});
// clang-format on

constexpr auto kNames = collect_names(kBuiltInNetworks, &BuiltInNetwork::name);

}  // namespace

Names get_built_in_network_names() { return kNames; }

std::optional<Network> make_built_in_network(std::string_view name, const std::optional<Shape>& image) {
    const auto index = find_name(name, kNames);
    if (!index) return std::nullopt;
    const Shape default_image{3, 224, 224};
    CnnBuilder net(std::string{kNames[*index]}, image ? get_sample_shape(*image, default_image.rank()) : default_image);
    kBuiltInNetworks[*index].build(net);
    return net.finish();
}

}  // namespace layersim
