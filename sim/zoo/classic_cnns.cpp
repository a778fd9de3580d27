#include "sim/support/format.hpp"
#include "sim/zoo/families.hpp"

namespace layersim {
namespace {

constexpr std::int64_t kHiddenFeatures = 4096;
constexpr Filter kOverlappingPool{.size = 3, .stride = 2, .pad = 0};
constexpr Filter kBiased3x3{.size = 3, .bias = true};

/// Generates the names of an nn.Sequential's modules.
class SequentialNames {
public:
    explicit SequentialNames(const char* scope) : scope_(scope) {}
    std::string next_name() { return format_text("{}.{}", scope_, index_++); }

private:
    const char* scope_;
    int index_ = 0;
};

void add_fire(CnnBuilder& net, const std::string& scope, std::int64_t squeezed_channels) {
    const std::int64_t expanded = 4 * squeezed_channels;
    net.conv(scope + ".squeeze", squeezed_channels, {.bias = true}).activation(scope + ".squeeze_activation");
    const LayerId squeezed = net.last();
    net.conv(scope + ".expand1x1", expanded, {.bias = true}).activation(scope + ".expand1x1_activation");
    const LayerId expanded_1x1 = net.last();
    net.from(squeezed).conv(scope + ".expand3x3", expanded, kBiased3x3).activation(scope + ".expand3x3_activation");
    net.join(scope + ".cat", ConcatOp{}, expanded_1x1);
}

/// Each stage is a pool and then fire modules with these squeezed widths.
void build_squeezenet(CnnBuilder& net, std::int64_t stem_channels, std::int32_t stem_size,
                      std::initializer_list<std::initializer_list<std::int64_t>> stages) {
    SequentialNames features("features");
    net.conv(features.next_name(), stem_channels, {.size = stem_size, .stride = 2, .pad = 0, .bias = true});
    net.activation(features.next_name());
    for (const auto& stage : stages) {
        net.max_pool(features.next_name(), kOverlappingPool, true);
        for (const std::int64_t squeezed : stage) add_fire(net, features.next_name(), squeezed);
    }
    net.dropout("classifier.0").conv("classifier.1", CnnBuilder::kClasses, {.bias = true}).activation("classifier.2");
    net.adaptive_pool("classifier.3").flatten();
}

void add_dense_layer(CnnBuilder& net, const std::string& scope, std::int64_t growth) {
    const LayerId input = net.last();
    net.batch_norm(scope + "norm1").activation(scope + "relu1").conv(scope + "conv1", 4 * growth);
    net.batch_norm(scope + "norm2").activation(scope + "relu2").conv(scope + "conv2", growth, {.size = 3});
    net.join(scope + "cat", ConcatOp{}, input);
}

void add_transition(CnnBuilder& net, const std::string& scope) {
    net.batch_norm(scope + "norm").activation(scope + "relu").conv(scope + "conv", net.channels() / 2);
    net.layer(scope + "pool", PoolOp{.kind = Pooling::Kind::average, .window = {.kernel = {2}, .stride = {2}}});
}

}  // namespace

void build_alexnet(CnnBuilder& net) {
    net.conv("features.0", 64, {.size = 11, .stride = 4, .pad = 2, .bias = true}).activation("features.1");
    net.max_pool("features.2", kOverlappingPool);
    net.conv("features.3", 192, {.size = 5, .bias = true}).activation("features.4");
    net.max_pool("features.5", kOverlappingPool);
    net.conv("features.6", 384, kBiased3x3).activation("features.7");
    net.conv("features.8", 256, kBiased3x3).activation("features.9");
    net.conv("features.10", 256, kBiased3x3).activation("features.11");
    net.max_pool("features.12", kOverlappingPool).adaptive_pool("avgpool", 6).flatten();
    net.dropout("classifier.0").linear("classifier.1", kHiddenFeatures).activation("classifier.2");
    net.dropout("classifier.3").linear("classifier.4", kHiddenFeatures).activation("classifier.5");
    net.linear("classifier.6");
}

void build_vgg(CnnBuilder& net, const StageDepths& depths, bool batch_norm) {
    SequentialNames features("features");
    for (const std::size_t stage : {0U, 1U, 2U, 3U, 3U}) {
        for (int index = 0; index < depths.at(stage); ++index) {
            net.conv(features.next_name(), std::int64_t{64} << stage, kBiased3x3);
            if (batch_norm) net.batch_norm(features.next_name());
            net.activation(features.next_name());
        }
        net.max_pool(features.next_name(), {.size = 2, .stride = 2, .pad = 0});
    }
    net.adaptive_pool("avgpool", 7).flatten();
    net.linear("classifier.0", kHiddenFeatures).activation("classifier.1").dropout("classifier.2");
    net.linear("classifier.3", kHiddenFeatures).activation("classifier.4").dropout("classifier.5");
    net.linear("classifier.6");
}

void build_squeezenet_1_0(CnnBuilder& net) { build_squeezenet(net, 96, 7, {{16, 16, 32}, {32, 48, 48, 64}, {64}}); }

void build_squeezenet_1_1(CnnBuilder& net) { build_squeezenet(net, 64, 3, {{16, 16}, {32, 32}, {48, 48, 64, 64}}); }

void build_densenet(CnnBuilder& net, const StageDepths& depths, std::int64_t growth) {
    net.conv("features.conv0", 2 * growth, {.size = 7, .stride = 2}).batch_norm("features.norm0");
    net.activation("features.relu0").max_pool("features.pool0", {.size = 3, .stride = 2});
    for (int block = 1; const int depth : depths) {
        if (block > 1) add_transition(net, format_text("features.transition{}.", block - 1));
        for (int index = 1; index <= depth; ++index) {
            add_dense_layer(net, format_text("features.denseblock{}.denselayer{}.", block, index), growth);
        }
        ++block;
    }
    net.batch_norm("features.norm5").activation("relu").adaptive_pool("avgpool").flatten().linear("classifier");
}

}  // namespace layersim
