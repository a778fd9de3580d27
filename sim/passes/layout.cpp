#include "sim/passes/layout.hpp"

#include "sim/graph/parameters.hpp"

// Inductor's choice follows `GraphLowering.decide_layout_opt` in torch/_inductor/graph.py, as do the constants.

namespace layersim {
namespace {

constexpr double kMaxNodesPerConvolution = 300;
constexpr std::int64_t kMaxSmallChannels = 64;

// The ratio of NHWC time to NCHW time for each class of convolution.
constexpr double kGroupedTimeRatio = 1.358;
constexpr double kSmallTimeRatio = 0.783;
constexpr double kNarrowingTimeRatio = 0.725;
constexpr double kDefaultTimeRatio = 0.823;

/// Inductor classifies a convolution by its weight's shape.
struct ConvClass {
    bool is_grouped;    ///< And not depthwise.
    bool is_small;      ///< Few channels on both sides.
    bool is_narrowing;  ///< A spatial filter that at least halves the channels.

    explicit ConvClass(const ConvOp& conv) {
        const std::int64_t outer = conv.transposed ? conv.in_channels : conv.out_channels;
        const std::int64_t inner = (conv.transposed ? conv.out_channels : conv.in_channels) / conv.groups;
        is_grouped = conv.groups > 1 && inner > 1;
        is_small = outer <= kMaxSmallChannels && inner <= kMaxSmallChannels;
        is_narrowing = 2 * outer <= inner && conv.window.kernel[0] > 1;
    }

    [[nodiscard]] double get_time_ratio() const {
        if (is_grouped) return kGroupedTimeRatio;
        if (is_small) return kSmallTimeRatio;
        return is_narrowing ? kNarrowingTimeRatio : kDefaultTimeRatio;
    }
};

/// The approximate size of the FX graph after Inductor's decompositions. A parameter is a node too.
double estimate_fx_node_count(const Network& network) {
    constexpr double kNormNodes = 12;
    constexpr double kLinearNodes = 6;
    constexpr double kMultiStepNodes = 5;
    double node_count = 0;
    for (LayerId id = 0; id < network.size(); ++id) {
        const Layer& layer = network[id];
        const auto* pointwise = layer.as<PointwiseOp>();
        const bool is_gelu = pointwise != nullptr && pointwise->function == PointwiseOp::Function::gelu;
        double layer_nodes = 1;
        if (layer.is<NormOp>()) layer_nodes = kNormNodes;
        if (layer.is<LinearOp, MatmulOp>()) layer_nodes = kLinearNodes;
        if (is_gelu || layer.is<SoftmaxOp, AttentionOp>()) layer_nodes = kMultiStepNodes;
        node_count += static_cast<double>(layer.count) * layer_nodes;
    }
    return node_count;
}

bool inductor_prefers_nhwc(const Network& network, bool training) {
    double conv_count = 0;
    double weighted_slowdown = 0;
    bool has_2d_conv = false;
    bool are_all_small = true;
    for (LayerId id = 0; id < network.size(); ++id) {
        const Layer& layer = network[id];
        const auto* conv = layer.as<ConvOp>();
        if (conv == nullptr) continue;
        const ConvClass conv_class(*conv);
        if (training && (conv_class.is_grouped || conv_class.is_narrowing)) return false;
        const Shape& feature_map = network.shape(conv->transposed ? layer.inputs[0] : id);
        const double multiply_count = count_parameters(network, id).weights * feature_map.elements(kFirstSpatialAxis);
        conv_count += static_cast<double>(layer.count);
        weighted_slowdown += static_cast<double>(layer.count) * multiply_count * (conv_class.get_time_ratio() - 1);
        has_2d_conv |= feature_map.rank() == 4;
        are_all_small &= conv_class.is_small;
    }
    // Only two-dimensional convolutions are converted.
    if (!has_2d_conv || estimate_fx_node_count(network) >= kMaxNodesPerConvolution * conv_count) return false;
    return training ? !are_all_small : weighted_slowdown <= 0;
}

}  // namespace

Layout select_layout(const Network& network, const PassOptions& options, std::optional<Layout> requested) {
    const LayoutPolicy policy = options.framework->layout_policy;
    if (policy == LayoutPolicy::by_flops && inductor_prefers_nhwc(network, options.training)) return Layout::nhwc;
    const bool uses_tensor_cores = options.numerics.convolutions != DataType::fp32;
    return requested.value_or(policy == LayoutPolicy::tensor_cores && uses_tensor_cores ? Layout::nhwc : Layout::nchw);
}

}  // namespace layersim
