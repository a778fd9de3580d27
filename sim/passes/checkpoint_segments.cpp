#include "sim/passes/checkpoint_segments.hpp"

#include <algorithm>
#include <optional>

#include "sim/scenario/scenario.hpp"
#include "sim/support/error.hpp"

namespace layersim {
namespace {

/// Consecutive layers with one key are one segment. `get_key` returns nullopt for a layer that is not checkpointed.
std::vector<std::uint32_t> group_layers(const Network& network, const auto& get_key) {
    std::vector<std::uint32_t> segments(network.size(), kNoSegment);
    std::uint32_t segment_count = 0;
    decltype(get_key(network[0])) previous_key;
    std::int64_t previous_count = 1;
    for (LayerId id = 0; id < network.size(); ++id) {
        const Layer& layer = network[id];
        if (layer.is<InputOp, WeightOp>()) continue;  // They have no instruction, and may lie within a segment.
        const auto key = get_key(layer);
        if (key) segments[id] = key == previous_key && layer.count == previous_count ? segment_count : ++segment_count;
        previous_key = key;
        previous_count = layer.count;
    }
    return segments;
}

/// The outermost module around the layer, or else the layer itself, whose name satisfies the predicate.
std::optional<std::string_view> find_module(std::string_view layer_name, const auto& predicate) {
    for (std::size_t end = layer_name.find('.');; end = layer_name.find('.', end + 1)) {
        if (predicate(layer_name.substr(0, end))) return layer_name.substr(0, end);
        if (end == std::string_view::npos) return std::nullopt;
    }
}

/// A block is a module in a list, such as "layers.0".
std::optional<std::string_view> find_block(const Layer& layer) {
    return find_module(layer.name, [&](std::string_view module) {
        const std::string_view index = module.substr(module.rfind('.') + 1);
        return module.size() < layer.name.size() && !index.empty() &&
               index.find_first_not_of("0123456789") == std::string_view::npos;
    });
}

std::optional<std::int32_t> get_traced_checkpoint(const Layer& layer) {
    return layer.checkpoint > 0 ? std::optional(layer.checkpoint) : std::nullopt;
}

std::optional<const Layer*> find_attention(const Layer& layer) {
    return layer.is<AttentionOp>() ? std::optional(&layer) : std::nullopt;
}

}  // namespace

std::vector<std::uint32_t> select_checkpoint_segments(const Network& network, std::string_view setting) {
    if (setting.empty()) return group_layers(network, get_traced_checkpoint);
    std::vector<std::uint32_t> segments(network.size(), kNoSegment);
    if (setting == "none") return segments;

    std::string_view missing = "module whose name matches it";
    if (setting == "full") {
        segments = group_layers(network, find_block);
        missing = "numbered block, such as 'layers.0'";
    } else if (setting == "selective") {
        segments = group_layers(network, find_attention);
        missing = "attention layer";
    } else {
        const AlgorithmRule rule{.pattern = std::string(setting)};  // Patterns are those of --conv-algo.
        const auto matches = [&](std::string_view module) { return rule.matches(module); };
        segments = group_layers(network, [&](const Layer& layer) { return find_module(layer.name, matches); });
    }
    if (std::ranges::max(segments) == kNoSegment) {
        throw InputError(
            "--activation-checkpointing '{}' selects nothing: network '{}' has no {}; give none, selective, full or a "
            "pattern of the module names in the layer table",
            make_excerpt(setting), make_excerpt(network.info().name), missing);
    }
    return segments;
}

}  // namespace layersim
