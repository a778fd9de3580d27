#include "calibration/measurements/intervals.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "sim/support/embedded.hpp"
#include "sim/support/format.hpp"
#include "sim/support/toml_file.hpp"

namespace layersim {
namespace {

constexpr const char* kIntervalsPath = "calibration/fitted/intervals.toml";
/// A time this many times outside the measured ones is an unmeasured size.
constexpr double kSizeMargin = 4;
/// No residual covers an unmeasured type or size; each is assumed to cost about what an unmeasured GPU does.
constexpr double kExtrapolationExponent = 1.5;
/// Holding out one of a few similar GPUs can cost nothing, but a new GPU is never known as well as they are.
constexpr double kMinUnmeasuredGpuExponent = 1.1;
/// For a workload that no table measures.
constexpr PredictionInterval kUnmeasuredWorkload{.low = 0.5, .high = 2, .is_unmeasured_gpu = true};

struct Bounds {
    double low = 0;
    double high = 0;
};

/// The residuals of one workload, or of one workload under one timer and framework.
struct ResidualSummary {
    Bounds held_out_shape;
    Bounds held_out_gpu;
    Bounds time_us;
    std::set<std::string> gpus;
    std::set<std::string, std::less<>> types;
};
using ResidualSummaries = std::map<std::string, ResidualSummary>;

/// Parses only the tables of one workload, which are adjacent: the whole file would add a tenth to start-up time.
ResidualSummaries parse_summaries(std::string_view text, Workload workload) {
    const std::string header = format_text("\n[\"{}", get_name(workload));
    const std::size_t first = text.find(header);
    if (first == std::string_view::npos) return {};
    const std::size_t end = text.find("\n[", text.rfind(header) + 1);
    const TomlFile file(text.substr(first, end - first), kIntervalsPath, 1);
    ResidualSummaries summaries;
    for (const auto& [key, node] : file.root()) {
        const toml::table& table = file.table(node, key.str());
        const auto read_bounds = [&](std::string_view name) {
            return Bounds{table[name][0].value_or(1.0), table[name][1].value_or(1.0)};
        };
        ResidualSummary& summary = summaries[std::string(key.str())];
        summary = {read_bounds("held_out_shape"), read_bounds("held_out_gpu"), read_bounds("time_us")};
        for (const toml::node& gpu : *table["gpus"].as_array()) summary.gpus.insert(file.text(gpu, "gpus"));
        for (const toml::node& type : *table["types"].as_array()) summary.types.insert(file.text(type, "types"));
    }
    return summaries;
}

Bounds compute_unmeasured_gpu_bounds(const ResidualSummary& summary) {
    return {std::min(summary.held_out_gpu.low, std::pow(summary.held_out_shape.low, kMinUnmeasuredGpuExponent)),
            std::max(summary.held_out_gpu.high, std::pow(summary.held_out_shape.high, kMinUnmeasuredGpuExponent))};
}

/// The two 16-bit types run the same kernels at the same rate, so measurements of one cover the other.
bool covers_type(const ResidualSummary& summary, DataType type) {
    const auto is_measured = [&](DataType candidate) { return summary.types.contains(get_name(candidate)); };
    return is_half(type) ? is_measured(DataType::fp16) || is_measured(DataType::bf16) : is_measured(type);
}

PredictionInterval look_up_interval(const IntervalQuery& query, const Device& device,
                                    const ResidualSummaries& summaries) {
    for (const std::string& key : format_interval_keys(query.workload, query.timing, *device.software)) {
        const auto found = summaries.find(key);
        if (found == summaries.end()) continue;
        const ResidualSummary& summary = found->second;
        PredictionInterval interval{.is_unmeasured_gpu = !summary.gpus.contains(device.gpu.id),
                                    .is_unmeasured_type = !covers_type(summary, query.type),
                                    .is_unmeasured_size = query.time_us < summary.time_us.low / kSizeMargin ||
                                                          query.time_us > summary.time_us.high * kSizeMargin};
        const Bounds bounds =
            interval.is_unmeasured_gpu ? compute_unmeasured_gpu_bounds(summary) : summary.held_out_shape;
        const double exponent = interval.is_unmeasured_type || interval.is_unmeasured_size ? kExtrapolationExponent : 1;
        interval.low = std::pow(bounds.low, exponent);
        interval.high = std::pow(bounds.high, exponent);
        return interval;
    }
    return kUnmeasuredWorkload;
}

}  // namespace

PredictionInterval compute_prediction_interval(const IntervalQuery& query, const Device& device) {
    thread_local std::map<Workload, ResidualSummaries> cache;
    const auto [entry, is_new] = cache.try_emplace(query.workload);
    if (is_new) entry->second = parse_summaries(get_embedded_text(kIntervalsPath), query.workload);
    return look_up_interval(query, device, entry->second);
}

PredictionInterval compute_prediction_interval(const IntervalQuery& query, const Device& device,
                                               std::string_view intervals_toml) {
    return look_up_interval(query, device, parse_summaries(intervals_toml, query.workload));
}

std::array<std::string, 2> format_interval_keys(Workload workload, Timing timing, const SoftwareStack& software) {
    return {format_text("{} {} {}", get_name(workload), get_name(timing), software.name),
            std::string(get_name(workload))};
}

std::optional<std::string> describe_interval_widening(const PredictionInterval& interval) {
    std::vector<std::string_view> reasons;
    if (interval.is_unmeasured_gpu) reasons.emplace_back("on this GPU");
    if (interval.is_unmeasured_type) reasons.emplace_back("in this type");
    if (interval.is_unmeasured_size) reasons.emplace_back("at this size");
    if (reasons.empty()) return std::nullopt;
    return format_text("The interval is wider because no measurement covers such work {}.",
                       join_strings(reasons, " or "));
}

}  // namespace layersim
