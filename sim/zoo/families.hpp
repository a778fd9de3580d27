#pragma once

#include <array>
#include <cstdint>

#include "sim/zoo/cnn_builder.hpp"

// One builder for each family of built-in networks. Layers have torchvision's module paths as their names.

namespace layersim {

/// Blocks in each of four stages.
using StageDepths = std::array<int, 4>;

struct ResNetConfig {
    bool bottleneck = true;
    std::int64_t groups = 1;
    std::int64_t group_width = 64;
};

/// The generator of "Designing Network Design Spaces": block widths grow along a line and are then quantized.
struct RegNetConfig {
    int depth = 0;
    double first_width = 0;
    double width_slope = 0;
    double width_step = 0;
    std::int64_t group_width = 0;
    bool squeeze_excite = false;
};

void build_resnet(CnnBuilder& net, const StageDepths& depths, const ResNetConfig& config = {});
/// GluonCV's pre-activation ResNet, with its layer names.
void build_resnet_v2(CnnBuilder& net, const StageDepths& depths);
/// The original Caffe ResNet, with its layer names.
void build_resnet_caffe(CnnBuilder& net, const StageDepths& depths);
void build_regnet(CnnBuilder& net, const RegNetConfig& config);

void build_alexnet(CnnBuilder& net);
/// The last of the four depths serves the last two of VGG's five stages.
void build_vgg(CnnBuilder& net, const StageDepths& depths, bool batch_norm = false);
void build_squeezenet_1_0(CnnBuilder& net);
void build_squeezenet_1_1(CnnBuilder& net);
void build_densenet(CnnBuilder& net, const StageDepths& depths, std::int64_t growth = 32);

void build_mobilenet_v2(CnnBuilder& net);
void build_efficientnet_b0(CnnBuilder& net);

}  // namespace layersim
