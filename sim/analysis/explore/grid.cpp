#include "sim/analysis/explore/grid.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "hardware/gpu_file.hpp"
#include "hardware/host.hpp"
#include "models/software_stack.hpp"
#include "sim/scenario/quantity.hpp"
#include "sim/support/error.hpp"

namespace layersim {
namespace {

using Kind = ScenarioKey::Kind;

/// The keys that take ranges although they are not counts.
constexpr auto kOtherNumericKeys =
    std::to_array<std::string_view>({"dim", "network-gbit-per-s", "gpu-memory-utilization"});

[[noreturn]] void throw_grid_size_error() {
    throw UsageError("a sweep has at most {} scenarios; give a range a step, as in 8..4096:8 or 1..4096:x2",
                     kMaxSweepScenarios);
}

/// FROM..TO, with :STEP or :xFACTOR. The ends of a GPU key's range may be factors, as in 0.5x..2x:0.25.
std::vector<std::string> expand_range(const std::string& key, std::string_view range, std::size_t dots) {
    const auto parts = split_string(range.substr(dots + 2), ":");
    const std::string_view suffix = parts.front().ends_with('x') ? "x" : "";
    const auto parse_bound = [&](std::string_view text) {
        if (text.ends_with(suffix)) text.remove_suffix(suffix.size());
        return parse_nonnegative_number("each bound of the range of " + key, text);
    };
    const double from = parse_bound(range.substr(0, dots));
    const double to = parse_bound(parts.front());
    const std::string_view step_text = parts.size() > 1 ? parts[1] : "1";
    const bool is_geometric = step_text.starts_with('x') || step_text.starts_with('*');
    const double step = parse_nonnegative_number("the step of " + key, step_text.substr(is_geometric ? 1 : 0));
    if (parts.size() > 2 || to < from || (is_geometric ? step <= 1 || from == 0 : step == 0)) {
        throw UsageError("{}: '{}' must be an increasing range, as in 1..256, 8..256:8 or 1..256:x2", key,
                         make_excerpt(range));
    }
    constexpr double kRoundingTolerance = 1e-9;
    const double steps =
        std::floor((is_geometric ? std::log(to / from) / std::log(step) : (to - from) / step) + kRoundingTolerance);
    if (steps >= kMaxSweepScenarios) throw_grid_size_error();
    std::vector<std::string> values;
    for (int index = 0; index <= steps; ++index) {
        values.push_back(
            format_text("{:.12g}{}", is_geometric ? from * std::pow(step, index) : from + index * step, suffix));
    }
    return values;
}

std::vector<std::string> expand_item(const std::string& key, std::string_view item, bool is_numeric) {
    if (const auto dots = item.find(".."); is_numeric && dots != std::string_view::npos) {
        return expand_range(key, item, dots);
    }
    if (key != "gpu" || item != "all") return {std::string(item)};
    std::vector<std::string> ids;
    for (const Gpu& gpu : load_built_in_gpus()) {
        if (gpu.vendor != Vendor::cpu) ids.push_back(gpu.id);
    }
    return ids;
}

SweepAxis parse_axis(const Setting& setting) {
    const ScenarioKey* key = find_scenario_key(setting.key);
    SweepAxis axis{.key = key != nullptr ? std::string(key->name) : setting.key};
    axis.is_numeric = key == nullptr || key->kind == Kind::count || find_name(axis.key, kOtherNumericKeys);
    if (axis.key == "host") axis.is_numeric = starts_with_digit(setting.value) && setting.value.contains("x..");
    axis.column = axis.key;
    std::ranges::replace(axis.column, '-', '_');
    std::string prefix;  // The NAME= of --dim NAME=1,2,4 holds for each value.
    for (std::string_view item : split_string(setting.value, ",")) {
        if (const auto equals = item.rfind('='); axis.key == "dim" && equals != std::string_view::npos) {
            if (!prefix.empty() && !item.starts_with(prefix)) {
                throw UsageError("in a sweep, give each axis its own --dim, as in --dim h=1,2 --dim w=3");
            }
            prefix = item.substr(0, equals + 1);
            item.remove_prefix(equals + 1);
        }
        for (const std::string& value : expand_item(axis.key, item, axis.is_numeric)) {
            axis.values.push_back(prefix + value);
        }
        if (axis.values.size() > kMaxSweepScenarios) throw_grid_size_error();
    }
    return axis;
}

/// A key that is given twice has the values of both, unless it is a repeated key.
std::vector<SweepAxis> parse_axes(const std::vector<Setting>& settings) {
    std::vector<SweepAxis> axes;
    for (const Setting& setting : settings) {
        SweepAxis axis = parse_axis(setting);
        const ScenarioKey* key = find_scenario_key(axis.key);
        const auto existing = std::ranges::find(axes, axis.key, &SweepAxis::key);
        if (existing != axes.end() && (key == nullptr || key->kind != Kind::repeated)) {
            existing->values.insert(existing->values.end(), axis.values.begin(), axis.values.end());
            continue;
        }
        if (existing != axes.end()) {
            axis.column += format_text("_{}", std::ranges::count(axes, axis.key, &SweepAxis::key) + 1);
        }
        axes.push_back(std::move(axis));
    }
    return axes;
}

/// Removes duplicates, and reports an invalid value once instead of in each of its rows.
void validate_axis(SweepAxis& axis) {
    std::set<std::string> seen;
    std::erase_if(axis.values, [&](const std::string& value) { return !seen.insert(value).second; });
    if (axis.values.size() == 1) return;
    Scenario scratch;
    for (const std::string& value : axis.values) {
        apply_setting(scratch, {axis.key, value});
        if (axis.key == "gpu") load_gpu(value);
        if (axis.key == "host") load_host(value);
        if (axis.key == "framework") find_software_stack(value);
    }
}

}  // namespace

SweepGrid::SweepGrid(Scenario base, const std::vector<Setting>& settings) : base_(std::move(base)) {
    for (SweepAxis& axis : parse_axes(settings)) {
        validate_axis(axis);
        if (axis.values.size() == 1) {
            apply_setting(base_, {axis.key, axis.values.front()});
            continue;
        }
        size_ *= axis.values.size();
        if (size_ > kMaxSweepScenarios) throw_grid_size_error();
        axes_.push_back(std::move(axis));
    }
    std::ranges::stable_sort(axes_, {},
                             [](const SweepAxis& axis) { return std::pair(axis.key == "batch", axis.is_numeric); });
}

const std::string& SweepGrid::get_value(std::size_t index, std::size_t axis) const {
    for (std::size_t later = axis + 1; later < axes_.size(); ++later) index /= axes_[later].values.size();
    return axes_[axis].values[index % axes_[axis].values.size()];
}

Scenario SweepGrid::make_scenario(std::size_t index) const {
    Scenario scenario = base_;
    for (std::size_t axis = 0; axis < axes_.size(); ++axis) {
        apply_setting(scenario, {axes_[axis].key, get_value(index, axis)});
    }
    return scenario;
}

std::string SweepGrid::format_label(std::size_t index, std::size_t axis_count) const {
    std::vector<Setting> settings;
    settings.reserve(axis_count);
    for (std::size_t axis = 0; axis < axis_count; ++axis) settings.push_back({axes_[axis].key, get_value(index, axis)});
    return format_settings(settings);
}

}  // namespace layersim
