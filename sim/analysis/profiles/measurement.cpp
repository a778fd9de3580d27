#include "sim/analysis/profiles/measurement.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <unordered_map>

#include "hardware/gpu_file.hpp"
#include "sim/analysis/profiles/benchmark_tables.hpp"
#include "sim/analysis/profiles/measurement_builder.hpp"
#include "sim/support/error.hpp"
#include "sim/support/files.hpp"

namespace layersim {
namespace {

/// The weight of a step's total, against that of all its rows.
constexpr double kStepTotalWeight = 0.7;

/// The device to use where neither the user nor the file names one.
std::string select_default_gpu(const Profile& profile) {
    if (profile.format == ProfileFormat::caffe) return "unknown";
    if (profile.format == ProfileFormat::mlmodelscope && !profile.has_gpu_times()) return "cpu";
    if (profile.gpu.empty()) throw InputError("{}: the file does not name its GPU; add --gpu NAME", profile.path);
    if (const auto gpu = find_gpu_by_driver_name(profile.gpu)) return gpu->id;
    throw InputError("{}: the recorded GPU '{}' is not built in; describe it in a TOML file and add --gpu FILE",
                     profile.path, make_excerpt(profile.gpu));
}

/// A driver's name does not always tell the variants of one card apart, such as its memory sizes.
bool is_same_chip(const Gpu& left, const Gpu& right) {
    constexpr double kMaxBandwidthDifference = 0.1;
    return left.architecture == right.architecture && left.sm_count == right.sm_count &&
           std::abs(left.dram_gb_per_s / right.dram_gb_per_s - 1) <= kMaxBandwidthDifference;
}

/// Why the profile must not calibrate `gpu`, with the remedy.
std::optional<std::string> find_device_mismatch(const MeasurementBuilder& builder, const Gpu& gpu,
                                                const Scenario& scenario) {
    const Profile& profile = builder.profile();
    if (gpu.vendor == Vendor::cpu) {
        const bool timed_on_gpu = profile.format == ProfileFormat::pytorch || profile.format == ProfileFormat::trtexec;
        if (!timed_on_gpu || gpu.id != "cpu") return std::nullopt;
        return "the times were measured on a GPU; name that GPU, or use --gpu unknown";
    }
    if (builder.uses_host_times()) {
        return "the layer durations were timed on the host, not on a GPU; use --gpu cpu, or a table with kernel times "
               "(GPU Kernel Information Aggregated by Layer)";
    }
    if (profile.format == ProfileFormat::caffe && !scenario.batch) {
        return "the table gives neither its device nor its batch; use --gpu unknown, or add --batch if it was timed on "
               "this GPU";
    }
    const auto recorded = find_gpu_by_driver_name(profile.gpu);
    if (!recorded || is_same_chip(*recorded, load_gpu(scenario.gpu)) || file_exists(scenario.gpu)) return std::nullopt;
    return format_text("the profile was recorded on a {}; leave --gpu out, or use --gpu {}", make_excerpt(profile.gpu),
                       recorded->id);
}

/// Applies the values of the file's own columns. A flag must agree with them, unless it names the user's GPU file.
void apply_profile_settings(const Profile& profile, Scenario& scenario) try {
    for (const auto& [key, value] : profile.settings) {
        if (key == "gpu" && file_exists(scenario.gpu)) continue;
        const ScenarioKey& scenario_key = *find_scenario_key(key);
        const auto get_values = [&] {
            return key == "gpu" && !scenario.gpu.empty() ? std::vector{load_gpu(scenario.gpu).id}
                                                         : scenario_key.get(scenario);
        };
        const std::vector<std::string> flag_values = get_values();
        std::string text = value;
        if (scenario_key.kind == ScenarioKey::Kind::count) std::erase(text, ',');
        apply_setting(scenario, {key, text});
        if (flag_values.empty() || flag_values == get_values()) continue;
        throw InputError("the {0} column is '{1}', but --{0} is {2}; leave the flag out", key, make_excerpt(value),
                         flag_values.front());
    }
} catch (const InputError& error) {
    throw InputError("{}: {}", profile.path, error.what());
}

void add_rows(MeasurementBuilder& builder, const Scenario& scenario) {
    const Profile& profile = builder.profile();
    const bool has_net = !scenario.net.empty() || scenario.loaded_net;
    const auto has_work = [](const ProfileRow& row) { return row.operators && !row.operators->empty(); };
    const bool has_operators = std::ranges::any_of(profile.rows, has_work);
    if (has_operators) {
        add_unused_flags_note(scenario, {"gpu", kGpuKeyPrefix, "framework", "batch"}, builder.result);
        return add_described_rows(builder);
    }
    if (!profile.events.empty()) {
        add_unused_flags_note(scenario, {"gpu", kGpuKeyPrefix, "framework"}, builder.result);
        return add_trace_rows(builder, scenario);
    }
    if (has_net) return add_network_rows(builder, scenario);
    if (profile.format == ProfileFormat::trtexec) {
        throw InputError(
            "{}: the profile has no shapes; add the file of trtexec --exportLayerInfo --profilingVerbosity=detailed "
            "(and --batch for dynamic shapes), or name the model with --net",
            profile.path);
    }
    throw InputError("{}: the {} does not describe its network; name that with --net", profile.path,
                     get_name(profile.format));
}

/// Layers of one shape repeat one observation, so together they count as the square root of their number. Half of the
/// weight is proportional to time instead, since a few long layers dominate a step's total.
void assign_layer_weights(std::vector<Sample>& samples) {
    std::unordered_map<std::uint64_t, double> group_sizes;
    double total_us = 0;
    for (const Sample& sample : samples) {
        ++group_sizes[sample.group];
        total_us += sample.measured_us;
    }
    double total_weight = 0;
    for (const Sample& sample : samples) total_weight += 1 / std::sqrt(group_sizes[sample.group]);
    for (Sample& sample : samples) {
        const double time_fraction = total_us > 0 ? sample.measured_us / total_us : 0;
        sample.weight = (1 / std::sqrt(group_sizes[sample.group]) + total_weight * time_fraction) / 2;
    }
}

}  // namespace

std::optional<Gpu> resolve_profile_gpu(const Profile& profile, const Scenario& scenario) {
    std::optional<Gpu> gpu = scenario.gpu.empty() ? find_gpu_by_driver_name(profile.gpu) : load_gpu(scenario.gpu);
    if (gpu) apply_gpu_overrides(scenario, *gpu);
    return gpu;
}

Measurement measure_profile(const Profile& profile, Scenario scenario) {
    if (profile.uncalibratable_reason) throw InputError("{}: {}", profile.path, *profile.uncalibratable_reason);
    if (!profile.has_gpu_times() && !profile.has_host_times()) {
        throw InputError("{}: every recorded time is 0; record the profile again", profile.path);
    }
    apply_profile_settings(profile, scenario);
    if (scenario.gpu.empty()) scenario.gpu = select_default_gpu(profile);
    if (scenario.framework.empty()) scenario.framework = profile.framework.empty() ? "pytorch" : profile.framework;
    scenario.calibration.clear();
    const Gpu gpu = resolve_profile_gpu(profile, scenario).value_or(Gpu{});

    MeasurementBuilder builder(profile, gpu, scenario);
    // Every CPU runs the same operators, and `unknown` predicts nothing until it is calibrated.
    if (gpu.vendor == Vendor::cpu) scenario.gpu = "cpu";
    // Under a runtime for GPUs only, a GPU without TF32 gives `unknown` the operators that a CPU would.
    const auto support = check_gpu_support(find_software_stack(scenario.framework, gpu), gpu);
    if (!support && gpu.id == "unknown") scenario.gpu = "t4";
    if (!support && gpu.vendor != Vendor::cpu) throw InputError("{}: {}; check --gpu", profile.path, support.error());
    add_rows(builder, scenario);
    if (std::ranges::none_of(builder.result.rows, &MatchedRow::has_work)) {
        throw InputError("{}: no row matches a layer that does work; check --net, --batch and --input", profile.path);
    }
    if (profile.gpu.empty() && gpu.vendor != Vendor::cpu) builder.result.unspecified_keys.emplace_back("gpu");
    builder.result.unsupported_reason = find_device_mismatch(builder, gpu, scenario);
    return std::move(builder.result);
}

MeasurementFiles read_measured_files(std::span<const std::string> paths, const Scenario& scenario,
                                     const Progress& progress) {
    return read_measurement_files(paths, {scenario.batch, progress, is_benchmark_table});
}

std::vector<Measurement> measure_files(const MeasurementFiles& files, const Scenario& scenario) {
    std::vector<Measurement> measurements;
    measurements.reserve(files.profiles.size() + files.benchmark_tables.size());
    for (const Profile& profile : files.profiles) measurements.push_back(measure_profile(profile, scenario));
    for (const TextFile& table : files.benchmark_tables) measurements.push_back(measure_benchmarks(table, scenario));
    return measurements;
}

std::vector<Measurement> measure_files(std::span<const std::string> paths, const Scenario& scenario,
                                       const Progress& progress) {
    return measure_files(read_measured_files(paths, scenario, progress), scenario);
}

std::string describe_assumed_scenario(std::span<const Measurement> measurements) {
    constexpr std::size_t kMaxListedValues = 4;
    constexpr auto kKeys = std::to_array<std::string_view>({"net", "batch", "mode", "dtype", "gpu", "framework"});
    std::map<std::string_view, std::vector<std::string>> values_by_key;
    const auto add_value = [&](std::string_view key, std::string_view value) {
        std::vector<std::string>& values = values_by_key[key];
        if (values.size() > kMaxListedValues || std::ranges::contains(values, value)) return;
        values.emplace_back(values.size() == kMaxListedValues ? "..." : value);
    };
    for (const Measurement& measurement : measurements) {
        for (const Setting& setting : measurement.network_settings) add_value(setting.key, setting.value);
        for (const MatchedRow& row : measurement.rows) {
            if (measurement.network_settings.empty() && row.has_work()) add_value("dtype", get_name(row.sample.type));
            add_value("gpu", row.sample.gpu->id);
            add_value("framework", row.sample.software->release());
        }
    }
    std::vector<std::string> flags;
    for (const std::string_view key : kKeys) {
        if (!values_by_key.contains(key)) continue;
        flags.push_back(format_text("--{} {}", key, join_strings(make_name_views(values_by_key[key]), ",")));
    }
    return join_strings(make_name_views(flags), " ");
}

void add_unused_flags_note(const Scenario& scenario, std::initializer_list<std::string_view> used_keys,
                           Measurement& measurement) {
    std::set<std::string> flags;
    for (const Setting& setting : get_settings(scenario)) {
        const std::string_view key =
            setting.key.starts_with(kGpuKeyPrefix) ? kGpuKeyPrefix : std::string_view(setting.key);
        if (!std::ranges::contains(used_keys, key)) flags.insert("--" + setting.key);
    }
    if (flags.empty()) return;
    measurement.notes.push_back(format_text("The {} describes its own operators, so these flags are not used: {}.",
                                            measurement.format, join_strings(make_name_views(flags))));
}

std::vector<Sample> make_weighted_samples(const Measurement& measurement) {
    std::vector<Sample> samples;
    for (const MatchedRow& row : measurement.rows) {
        if (row.has_work()) samples.push_back(row.sample);
    }
    if (measurement.is_single_step) assign_layer_weights(samples);
    if (measurement.step_total) {
        double rows_weight = 0;
        for (const Sample& sample : samples) rows_weight += sample.weight;
        samples.emplace_back(*measurement.step_total).weight = kStepTotalWeight * rows_weight;
    }
    return samples;
}

}  // namespace layersim
