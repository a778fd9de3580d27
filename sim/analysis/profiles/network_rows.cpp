#include <algorithm>

#include "sim/analysis/profiles/matching.hpp"
#include "sim/analysis/profiles/measurement_builder.hpp"
#include "sim/support/error.hpp"
#include "sim/walk/predictor.hpp"

namespace layersim {
namespace {

/// Above these, the profile is of another network or is truncated.
constexpr double kMaxUnmatchedFraction = 0.1;
constexpr double kMaxUnlistedFraction = 0.1;
constexpr std::size_t kImageRank = 4;

/// Takes the batch and the image size from the profile, unless the user gave them.
Prediction predict_as_profiled(const Profile& profile, Scenario scenario) {
    if (std::ranges::any_of(profile.rows, &ProfileRow::backward) && scenario.mode == Mode::inference) {
        scenario.mode = Mode::training;
        scenario.optimizer = scenario.optimizer.value_or(Optimizer::none);
    }
    const AxisSizes& first = profile.rows.front().input_shape;
    if (!scenario.batch && !first.empty() && first.front() > 0) scenario.batch = first.front();
    Predictor predictor;
    Prediction prediction = predictor.predict(scenario);
    const Shape& network_input = prediction.setup.input;
    if (scenario.input.empty() && first.size() == kImageRank && network_input.rank() == kImageRank &&
        first[1] == network_input[1] && !std::ranges::equal(first, network_input)) {
        scenario.input.assign(first.begin() + 1, first.end());
        return predictor.predict(scenario);
    }
    return prediction;
}

bool is_gemm_layer(const Layer& layer) { return layer.is<ConvOp, LinearOp>(); }

/// The network's convolutions and linear layers, which every profiler lists.
struct GemmLayerCoverage {
    double layer_count = 0;
    std::vector<LayerId> unlisted;
};

GemmLayerCoverage compute_gemm_coverage(const Matching& matching, const Network& network) {
    std::vector<bool> listed(network.size());
    for (const RowMatch& match : matching.rows) {
        for (const LayerId id : match.layers) listed[id] = true;
    }
    GemmLayerCoverage coverage;
    for (LayerId id = 0; id < network.size(); ++id) {
        if (!is_gemm_layer(network[id])) continue;
        ++coverage.layer_count;
        if (!listed[id]) coverage.unlisted.push_back(id);
    }
    return coverage;
}

void require_same_network(const Profile& profile, const Matching& matching, const Network& network,
                          const std::string& name) {
    const std::vector<std::size_t>& failed = matching.unexpected_rows;
    const auto rows = static_cast<double>(profile.rows.size());
    if (!matching.by_name && static_cast<double>(failed.size()) > kMaxUnmatchedFraction * rows) {
        throw InputError(
            "{}: the file is not a profile of the network {}: {} of {} rows do not match, first '{}' ({}); check "
            "--net, --batch and --input",
            profile.path, name, failed.size(), rows, make_excerpt(profile.rows[failed.front()].name),
            *matching.rows[failed.front()].failure);
    }
    const GemmLayerCoverage coverage = compute_gemm_coverage(matching, network);
    const auto unlisted = static_cast<double>(coverage.unlisted.size());
    const bool may_be_partial = matching.by_name || profile.is_partial;
    if (!may_be_partial && unlisted > kMaxUnlistedFraction * coverage.layer_count) {
        throw InputError(
            "{}: the file is truncated or is not a profile of the network {}: {} of that network's {} "
            "convolutions and linear layers have no row; copy the whole table, or check --net",
            profile.path, name, unlisted, coverage.layer_count);
    }
}

void add_unlisted_note(const Matching& matching, const Network& network, std::vector<std::string>& notes) {
    const std::vector<LayerId> unlisted = compute_gemm_coverage(matching, network).unlisted;
    if (unlisted.empty()) return;
    const std::string others = unlisted.size() > 1 ? format_text(" and {} more such layers", unlisted.size() - 1) : "";
    notes.push_back(format_text("The profile has no row for the network's '{}'{}.",
                                make_excerpt(network[unlisted.front()].name), others));
}

/// What each layer runs, forward and backward.
class LayerLaunches {
public:
    LayerLaunches(const Prediction& prediction, LayerId layers) : calls_(2 * std::size_t{layers}) {
        for (const LayerPrediction& row : prediction.layers) {
            if (row.layer >= layers || row.pass == LayerPass::optimizer || row.added) continue;
            std::vector<OpLaunch>& calls = calls_[get_index(row.layer, row.pass != LayerPass::forward)];
            calls.insert(calls.end(), row.calls.begin(), row.calls.end());
        }
    }

    [[nodiscard]] std::vector<OpLaunch> collect(const std::vector<LayerId>& layers, bool backward) const {
        std::vector<OpLaunch> calls;
        for (const LayerId id : layers) std::ranges::copy(calls_[get_index(id, backward)], std::back_inserter(calls));
        return calls;
    }

private:
    static std::size_t get_index(LayerId id, bool backward) { return 2 * std::size_t{id} + (backward ? 1 : 0); }

    std::vector<std::vector<OpLaunch>> calls_;
};

}  // namespace

void add_network_rows(MeasurementBuilder& builder, Scenario scenario) {
    const Profile& profile = builder.profile();
    const Prediction prediction = predict_as_profiled(profile, std::move(scenario));
    Network network = *prediction.network;
    network.set_batch(prediction.setup.batch);
    const Matching matching = match_rows(profile.rows, network);
    require_same_network(profile, matching, network, prediction.setup.network);
    const Setup& setup = prediction.setup;
    builder.result.unspecified_keys = {"net", "batch", "mode", "dtype"};
    builder.result.network_settings = {{"net", setup.network},
                                       {"batch", std::to_string(setup.batch)},
                                       {"mode", std::string(get_name(setup.mode))},
                                       {"dtype", format_precision(setup.dtype)}};
    add_unlisted_note(matching, network, builder.result.notes);
    if (!matching.by_name && profile.format != ProfileFormat::mlmodelscope &&
        profile.rows.front().input_shape.empty()) {
        builder.result.notes.emplace_back(
            "The names are not the network's, so rows are matched by kind and order; "
            "--format csv shows each row's layer.");
    }

    std::vector<std::vector<const MeasuredKernel*>> kernels(profile.rows.size());
    for (const MeasuredKernel& kernel : profile.kernels) {
        if (kernel.row >= 0) kernels[kernel.row].push_back(&kernel);
    }
    const LayerLaunches calls(prediction, network.size());
    for (std::size_t index = 0; index < profile.rows.size(); ++index) {
        const ProfileRow& row = profile.rows[index];
        const RowMatch& match = matching.rows[index];
        if (match.failure) {
            builder.add_unmatched(row, *match.failure);
            continue;
        }
        MatchedRow& added = builder.add(row, calls.collect(match.layers, row.backward), kernels[index]);
        if (match.layers.empty()) continue;
        const Layer& layer = network[match.layers.front()];
        added.type = get_type_name(layer.operation);
        if (layer.name != row.name) added.layer = layer.name;
        if (layer.inputs.empty()) continue;
        const Shape& input = network.shape(layer.inputs.front());
        added.input_shape.assign(input.begin(), input.end());
    }
}

}  // namespace layersim
