#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "calibration/measurements/sample.hpp"
#include "calibration/profiles/read.hpp"
#include "sim/scenario/settings.hpp"
#include "sim/support/parallel.hpp"

// Measured times joined to the operators that they cover, ready to be predicted or fitted.

namespace layersim {

struct MatchedRow {
    std::string name;  ///< As the file has it.
    std::string type;
    std::string layer;  ///< The network's own name for it, where that differs.
    bool backward = false;
    AxisSizes input_shape;
    Counters counters;
    Sample sample;

    /// False for a view and the like, which launches no kernel.
    [[nodiscard]] bool has_work() const { return !sample.steps.empty() && !sample.steps.front().calls.empty(); }
};

struct UnmatchedRow {
    std::string name;
    std::string type;
    double measured_us = 0;
    std::string reason;
};

/// One file.
struct Measurement {
    std::string path;
    std::string_view format;
    bool is_single_step = true;  ///< False for a table of benchmarks, whose rows have no meaningful sum.
    std::vector<MatchedRow> rows;
    std::vector<UnmatchedRow> unmatched;
    /// All the rows as one sample, where their total is free of warm-up and of the profiler's timers.
    std::optional<Sample> step_total;
    /// Why these times must not calibrate the chosen device, with the remedy.
    std::optional<std::string> unsupported_reason;
    /// The scenario's keys that affect the prediction and that the file does not specify.
    std::vector<std::string_view> unspecified_keys;
    /// The networks that the rows were predicted as. Keys repeat in a table.
    std::vector<Setting> network_settings;
    std::vector<std::string> notes;
};

/// The scenario supplies what the profile does not specify: the network, the GPU, the framework.
/// Throws an InputError for a profile without shapes or layer times, and for one of another network.
Measurement measure_profile(const Profile& profile, Scenario scenario);

/// Profiles, operator tables and tables of whole networks.
MeasurementFiles read_measured_files(std::span<const std::string> paths, const Scenario& scenario,
                                     const Progress& progress = {});
std::vector<Measurement> measure_files(const MeasurementFiles& files, const Scenario& scenario);
std::vector<Measurement> measure_files(std::span<const std::string> paths, const Scenario& scenario,
                                       const Progress& progress = {});

/// The scenario that the rows were predicted under, as flags: "--net resnet50 --batch 1,64 --gpu t4".
std::string describe_assumed_scenario(std::span<const Measurement> measurements);

/// Notes the scenario's flags other than `used_keys`, for a file whose rows describe themselves.
void add_unused_flags_note(const Scenario& scenario, std::initializer_list<std::string_view> used_keys,
                           Measurement& measurement);

/// The rows that have work, in order and weighted for a fit, and then the whole step.
std::vector<Sample> make_weighted_samples(const Measurement& measurement);

/// The device of `--gpu` with its overrides, or else the one that the profile names, if it is known.
std::optional<Gpu> resolve_profile_gpu(const Profile& profile, const Scenario& scenario);

}  // namespace layersim
