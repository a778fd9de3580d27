#include "calibration/fit/interval_estimation.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "calibration/measurements/intervals.hpp"
#include "sim/support/format.hpp"

namespace layersim {
namespace {

constexpr double kCoverageProbability = 0.9;
/// With fewer rows the tails cannot be estimated.
constexpr std::size_t kMinIntervalRows = 20;

/// The narrowest 90% interval of measured over predicted time, so that outliers on one side do not set its end.
/// It is extended to contain 1.
PredictionInterval find_narrowest_interval(std::span<const HeldOutPrediction> predictions,
                                           double HeldOutPrediction::* predicted_us) {
    std::vector<double> ratios;
    ratios.reserve(predictions.size());
    for (const HeldOutPrediction& row : predictions) ratios.push_back(row.sample->measured_us / row.*predicted_us);
    std::ranges::sort(ratios);
    const auto width = static_cast<std::size_t>(kCoverageProbability * static_cast<double>(ratios.size() + 1));
    std::size_t best = 0;
    for (std::size_t first = 1; first + width < ratios.size(); ++first) {
        if (ratios[first + width] / ratios[first] < ratios[best + width] / ratios[best]) best = first;
    }
    return {std::min(1.0, ratios[best]), std::max(1.0, ratios[best + width])};
}

std::string format_interval_table(const std::string& key, std::span<const HeldOutPrediction> predictions) {
    std::set<std::string> gpus;
    std::set<std::string_view> types;
    for (const HeldOutPrediction& row : predictions) {
        gpus.insert(row.sample->gpu->id);
        types.insert(get_name(row.sample->type));
    }
    const auto [fastest, slowest] =
        std::ranges::minmax(predictions, {}, [](const HeldOutPrediction& row) { return row.sample->measured_us; });
    const PredictionInterval shape = find_narrowest_interval(predictions, &HeldOutPrediction::held_out_shape_us);
    const PredictionInterval gpu = find_narrowest_interval(predictions, &HeldOutPrediction::held_out_gpu_us);
    return format_text(
        "\n[\"{}\"]  # {} rows\nheld_out_shape = [{:.3f}, {:.3f}]\nheld_out_gpu = [{:.3f}, {:.3f}]\n"
        "time_us = [{:.1f}, {:.1f}]\ngpus = [\"{}\"]\ntypes = [\"{}\"]\n",
        key, predictions.size(), shape.low, shape.high, std::min(gpu.low, shape.low), std::max(gpu.high, shape.high),
        fastest.sample->measured_us, slowest.sample->measured_us, join_strings(make_name_views(gpus), "\", \""),
        join_strings(make_name_views(types), "\", \""));
}

}  // namespace

std::string format_intervals(std::span<const HeldOutPrediction> predictions) {
    std::map<std::string, std::vector<HeldOutPrediction>> by_key;
    for (const HeldOutPrediction& row : predictions) {
        const Sample& sample = *row.sample;
        if (sample.measured_us <= 0 || sample.gpu->vendor == Vendor::cpu) continue;
        for (const std::string& key : format_interval_keys(sample.workload, sample.timing, *sample.software)) {
            by_key[key].push_back(row);
        }
    }
    std::string text = "# 90% intervals of measured over predicted time, from held-out rows.\nformat_version = 1\n";
    for (const auto& [key, group] : by_key) {
        if (group.size() >= kMinIntervalRows) text += format_interval_table(key, group);
    }
    return text;
}

}  // namespace layersim
