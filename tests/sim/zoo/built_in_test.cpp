#include "sim/zoo/built_in.hpp"

#include <doctest/doctest.h>

#include <map>

#include "sim/graph/parameters.hpp"

namespace layersim {
namespace {

struct ReferenceCounts {
    std::string_view name;
    std::int64_t parameters;
    std::int64_t conv_flops;
};

// Of torchvision 0.29's modules at 3x224x224: `parameters()`, and a forward hook on each Conv2d.
constexpr auto kTorchvision = std::to_array<ReferenceCounts>({
    {"alexnet", 61'100'840, 1'311'133'056},
    {"densenet121", 7'978'856, 5'666'275'328},
    {"densenet161", 28'681'000, 15'451'398'144},
    {"densenet169", 14'149'480, 6'716'358'656},
    {"densenet201", 20'013'928, 8'578'891'776},
    {"efficientnet_b0", 5'288'548, 769'069'504},
    {"mobilenet_v2", 3'504'872, 598'988'544},
    {"regnet_x_400mf", 5'495'976, 826'825'216},
    {"regnet_x_800mf", 7'259'656, 1'598'055'424},
    {"regnet_x_1_6gf", 9'190'136, 3'203'875'584},
    {"regnet_x_3_2gf", 15'296'552, 6'351'227'904},
    {"regnet_x_8gf", 39'572'648, 15'986'424'832},
    {"regnet_x_16gf", 54'278'536, 31'877'414'912},
    {"regnet_x_32gf", 107'811'560, 63'466'819'584},
    {"regnet_y_400mf", 4'344'144, 802'805'696},
    {"regnet_y_800mf", 6'432'512, 1'666'144'512},
    {"regnet_y_1_6gf", 11'202'430, 3'222'376'320},
    {"regnet_y_3_2gf", 19'436'338, 6'349'941'504},
    {"regnet_y_8gf", 39'381'472, 16'942'109'184},
    {"regnet_y_16gf", 83'590'140, 31'816'972'544},
    {"regnet_y_32gf", 145'046'770, 64'551'681'664},
    {"resnet18", 11'689'512, 3'627'122'688},
    {"resnet34", 21'797'672, 7'326'498'816},
    {"resnet50", 25'557'032, 8'174'272'512},
    {"resnet101", 44'549'160, 15'598'714'880},
    {"resnet152", 60'192'808, 23'023'157'248},
    {"resnext50_32x4d", 25'028'904, 8'456'863'744},
    {"resnext101_32x8d", 88'791'336, 32'823'934'976},
    {"resnext101_64x4d", 83'455'272, 30'916'444'160},
    {"squeezenet1_0", 1'248'424, 1'637'849'152},
    {"squeezenet1_1", 1'235'496, 698'303'872},
    {"vgg11", 132'863'336, 14'970'912'768},
    {"vgg13", 133'047'848, 22'369'665'024},
    {"vgg16", 138'357'544, 30'693'261'312},
    {"vgg19", 143'667'240, 39'016'857'600},
    {"vgg11_bn", 132'868'840, 14'970'912'768},
    {"vgg13_bn", 133'053'736, 22'369'665'024},
    {"vgg16_bn", 138'365'992, 30'693'261'312},
    {"vgg19_bn", 143'678'248, 39'016'857'600},
    {"wide_resnet50_2", 68'883'240, 22'791'946'240},
    {"wide_resnet101_2", 126'886'696, 45'502'005'248},
});

double count_conv_flops(const Network& network) {
    double flops = 0;
    for (LayerId id = 0; id < network.size(); ++id) {
        if (!network[id].is<ConvOp>()) continue;
        flops += 2 * count_parameters(network, id).weights * network.shape(id).elements(2);
    }
    return flops;
}

std::map<std::string_view, int> count_layer_types(std::string_view name) {
    const Network network = *make_built_in_network(name);
    std::map<std::string_view, int> counts;
    for (LayerId id = 0; id < network.size(); ++id) ++counts[get_type_name(network[id].operation)];
    return counts;
}

TEST_CASE("parameters and convolution FLOPs equal torchvision's") {
    for (const ReferenceCounts& counts : kTorchvision) {
        CAPTURE(counts.name);
        const Network network = *make_built_in_network(counts.name);
        CHECK(count_parameters(network).trainable_count() == counts.parameters);
        CHECK(count_conv_flops(network) == counts.conv_flops);
    }
}

TEST_CASE("the networks of the measured tables have their layers") {
    using Types = std::map<std::string_view, int>;
    CHECK(count_layer_types("resnet152_v2") == Types{{"input", 1},
                                                     {"conv", 155},
                                                     {"batch_norm", 153},
                                                     {"relu", 152},
                                                     {"add", 50},
                                                     {"max_pool", 1},
                                                     {"avg_pool", 1},
                                                     {"flatten", 1},
                                                     {"linear", 1}});
    CHECK(count_layer_types("resnet101_caffe") == Types{{"input", 1},
                                                        {"conv", 104},
                                                        {"batch_norm", 104},
                                                        {"scale", 104},
                                                        {"relu", 100},
                                                        {"add", 33},
                                                        {"identity", 33},
                                                        {"max_pool", 1},
                                                        {"avg_pool", 1},
                                                        {"flatten", 1},
                                                        {"linear", 1},
                                                        {"softmax", 1}});
    CHECK(count_layer_types("densenet121")["concat"] == 58);
}

TEST_CASE("every built-in network accepts another input size and has unique layer names") {
    for (const std::string_view name : get_built_in_network_names()) {
        CAPTURE(name);
        Network network = *make_built_in_network(name, Shape{3, 160, 301});
        network.set_batch(5);
        CHECK(network.shapes().back() == Shape{5, 1000});
        std::map<std::string, int> names;
        for (LayerId id = 0; id < network.size(); ++id) ++names[network[id].name];
        CHECK(names.size() == network.size());
    }
    CHECK_THROWS_WITH(make_built_in_network("resnet50", Shape{224, 224, 3}), doctest::Contains("channel mismatch"));
    CHECK_THROWS_WITH(make_built_in_network("resnet50", Shape{8, 3, 224, 224}), doctest::Contains("--batch"));
    CHECK_FALSE(make_built_in_network("resnet51"));
}

}  // namespace
}  // namespace layersim
