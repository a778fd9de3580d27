#include "sim/analysis/profiles/matching.hpp"

#include <algorithm>
#include <cctype>
#include <set>
#include <unordered_map>

#include "calibration/profiles/layer_kind.hpp"
#include "sim/support/format.hpp"
#include "sim/support/text.hpp"

namespace layersim {
namespace {

/// The maximum distance, in layers, from the last match to a deferred branch.
constexpr LayerId kSearchRadius = 96;
/// Layers with work that a profile may omit in a row, as when its first row is missing.
constexpr int kMaxSkippedLayers = 2;
constexpr std::size_t kMaxVisitedAncestors = 48;

LayerKind get_layer_kind(const Layer& layer) {
    if (layer.is<InputOp, WeightOp, ViewOp>()) return LayerKind::view;
    const auto* pointwise = layer.as<PointwiseOp>();
    if (pointwise != nullptr && is_activation(pointwise->function)) return LayerKind::activation;
    return classify_layer(get_type_name(layer.operation));
}

/// TensorRT lists weights and its own unnamed steps among the layers that it fused.
bool is_internal_name(std::string_view component) {
    return component.ends_with(".weight") || component.ends_with(".bias") || component.contains("Unnamed");
}

/// TensorRT names its own copies and views after the layers that they serve.
bool is_reformat(const ProfileRow& row) {
    return row.name.starts_with("Reformatting ") || row.name.starts_with("reshape_after_") ||
           row.name.starts_with("reshape_before_");
}

std::vector<LayerKind> get_row_kinds(const ProfileRow& row) {
    if (is_same_name(row.type, "add_relu")) return {LayerKind::add, LayerKind::activation};
    std::vector<LayerKind> kinds;
    const std::vector<std::string_view> components = split_fused_name(row.name);
    if (components.size() == 1 && !row.type.empty()) return {classify_layer(row.type)};
    for (const std::string_view component : components) {
        const LayerKind kind = classify_layer(component);
        if (kind != LayerKind::other && !is_internal_name(component)) kinds.push_back(kind);
    }
    if (kinds.empty()) kinds.push_back(LayerKind::other);
    return kinds;
}

/// Sizes other than 1, sorted: layouts order the axes differently, and a flattened tensor drops some.
template <class Sizes>
AxisSizes sort_non_unit_sizes(const Sizes& sizes) {
    AxisSizes sorted;
    std::ranges::copy_if(sizes, std::back_inserter(sorted), [](std::int64_t size) { return size != 1; });
    std::ranges::sort(sorted);
    return sorted;
}

bool has_matching_shape(const ProfileRow& row, const Network& network, LayerId id) {
    if (row.input_shape.empty()) return true;
    const std::vector<LayerId>& inputs = network[id].inputs;
    return inputs.empty() || sort_non_unit_sizes(row.input_shape) == sort_non_unit_sizes(network.shape(inputs.front()));
}

/// Lower-case letters and digits, with one dot for any other characters between them.
std::string normalize_layer_name(std::string_view name) {
    std::string normalized;
    for (const char character : to_lower(name)) {
        if (std::isalnum(static_cast<unsigned char>(character)) != 0 || static_cast<unsigned char>(character) > 127) {
            normalized += character;
        } else if (!normalized.empty() && normalized.back() != '.') {
            normalized += '.';
        }
    }
    return normalized;
}

class NameMatcher {
public:
    explicit NameMatcher(const Network& network) : network_(network) {
        for (LayerId id = 0; id < network.size(); ++id) ids_.emplace(normalize_layer_name(network[id].name), id);
    }

    [[nodiscard]] std::vector<LayerId> find_layers(const ProfileRow& row) const {
        std::vector<LayerId> layers;
        for (const std::string_view component : split_fused_name(row.name)) {
            const auto found = ids_.find(normalize_layer_name(component));
            if (found != ids_.end()) layers.push_back(found->second);
        }
        return layers;
    }

    [[nodiscard]] RowMatch match(const ProfileRow& row) const {
        std::vector<LayerId> layers = find_layers(row);
        if (layers.empty()) {
            if (get_row_kinds(row).front() == LayerKind::view) return {};
            return {.failure = "no layer has this name"};
        }
        if (!has_matching_shape(row, network_, layers.front())) {
            const Shape& input = network_.shape(network_[layers.front()].inputs.front());
            return {.failure = format_text("the layer of this name has the input {}", to_string(input))};
        }
        return {.layers = std::move(layers)};
    }

private:
    const Network& network_;
    std::unordered_map<std::string, LayerId> ids_;
};

/// Follows the rows along the network's edges. A row takes the earliest layer of its kind and shape whose inputs are
/// done, so parallel branches may interleave in any way.
class OrderMatcher {
public:
    OrderMatcher(const Network& network, std::span<const ProfileRow> rows) : network_(network), done_(network.size()) {
        for (LayerId id = 0; id < network.size(); ++id) kinds_.push_back(get_layer_kind(network[id]));
        for (const ProfileRow& row : rows) {
            for (const LayerKind kind : get_row_kinds(row)) listed_kinds_.insert(kind);
        }
    }

    RowMatch match(const ProfileRow& row) {
        const std::vector<LayerKind> kinds = get_row_kinds(row);
        const bool is_no_op = kinds.front() == LayerKind::view || kinds.front() == LayerKind::dropout;
        const auto agrees = [&](LayerId id) { return has_matching_shape(row, network_, id); };
        const auto first =
            find_layer(kinds.front(), is_no_op || kinds.front() == LayerKind::other ? 0 : kMaxSkippedLayers, agrees);
        if (!first && is_no_op) return {};
        if (!first) {
            return {.failure = format_text("the network has no {} layer{} at this position", get_name(kinds.front()),
                                           row.input_shape.empty() ? "" : " with this input")};
        }
        RowMatch match{.layers = {*first}};
        mark_done(*first);
        for (const LayerKind kind : std::span(kinds).subspan(1)) {
            const auto next = find_layer(kind, 0, [&](LayerId id) { return id > match.layers.back(); });
            if (!next) continue;
            match.layers.push_back(*next);
            mark_done(*next);
        }
        return match;
    }

private:
    template <class Accept>
    [[nodiscard]] std::optional<LayerId> find_layer(LayerKind kind, int max_skipped, const Accept& accept) const {
        std::optional<LayerId> best;
        const LayerId end = std::min(last_ + kSearchRadius, network_.size());
        for (LayerId id = last_ - std::min(last_, kSearchRadius); id < end && max_skipped >= 0; ++id) {
            if (done_[id] || kinds_[id] != kind || !accept(id)) continue;
            const int skipped = count_skipped_ancestors(id);
            if (skipped > max_skipped) continue;
            best = id;
            max_skipped = skipped - 1;
        }
        return best;
    }

    /// A kind that the profile never lists was folded into its neighbours, so skipping it costs nothing.
    [[nodiscard]] bool is_folded(LayerId id) const {
        const LayerKind kind = kinds_[id];
        if (kind == LayerKind::view || kind == LayerKind::dropout || kind == LayerKind::other) return true;
        return kind != LayerKind::conv && kind != LayerKind::linear && !listed_kinds_.contains(kind);
    }

    /// The visible layers that must run before this one and have no row yet.
    [[nodiscard]] int count_skipped_ancestors(LayerId id) const {
        std::vector<LayerId> worklist{id};
        int skipped = 0;
        for (std::size_t next = 0; next < worklist.size() && skipped <= kMaxSkippedLayers; ++next) {
            for (const LayerId input : network_[worklist[next]].inputs) {
                if (done_[input] || std::ranges::count(worklist, input) > 0) continue;
                if (worklist.size() == kMaxVisitedAncestors) return kMaxSkippedLayers + 1;
                worklist.push_back(input);
                if (!is_folded(input)) ++skipped;
            }
        }
        return skipped;
    }

    void mark_done(LayerId id) {
        last_ = id;
        for (std::vector<LayerId> worklist{id}; !worklist.empty();) {
            const LayerId layer = worklist.back();
            worklist.pop_back();
            if (done_[layer]) continue;
            done_[layer] = true;
            worklist.insert(worklist.end(), network_[layer].inputs.begin(), network_[layer].inputs.end());
        }
    }

    const Network& network_;
    std::vector<LayerKind> kinds_;
    std::set<LayerKind> listed_kinds_;
    std::vector<bool> done_;
    LayerId last_ = 0;
};

}  // namespace

Matching match_rows(std::span<const ProfileRow> rows, const Network& network) {
    const NameMatcher names(network);
    const auto is_named = [&](const ProfileRow& row) { return !is_reformat(row) && !names.find_layers(row).empty(); };
    const auto layer_rows = std::ssize(rows) - std::ranges::count_if(rows, is_reformat);
    Matching matching{.by_name = 2 * std::ranges::count_if(rows, is_named) > layer_rows};

    OrderMatcher forward(network, rows);
    OrderMatcher backward = forward;
    for (const ProfileRow& row : rows) {
        if (is_reformat(row)) {
            matching.rows.push_back(row.gpu_us > 0 ? RowMatch{.failure = "a copy that TensorRT added"} : RowMatch{});
        } else {
            matching.rows.push_back(matching.by_name ? names.match(row)
                                                     : (row.backward ? backward : forward).match(row));
        }
        if (!matching.rows.back().failure || is_reformat(row)) continue;
        if (get_row_kinds(row).front() != LayerKind::other)
            matching.unexpected_rows.push_back(matching.rows.size() - 1);
    }
    return matching;
}

}  // namespace layersim
