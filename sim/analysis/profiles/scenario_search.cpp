#include "sim/analysis/profiles/scenario_search.hpp"

#include <algorithm>

#include "hardware/gpu_file.hpp"
#include "sim/analysis/profiles/benchmark_tables.hpp"
#include "sim/importers/huggingface/config.hpp"
#include "sim/support/error.hpp"
#include "sim/support/files.hpp"
#include "sim/zoo/built_in.hpp"

namespace layersim {
namespace {

constexpr int kMaxSearchedBatch = 1024;
/// A column with more distinct values is a survey, in which one wrong value is an outlier.
constexpr std::size_t kMaxSearchedCellValues = 3;
constexpr auto kSearchedKeys = std::to_array<std::string_view>({"dtype", "batch", "mode", "net", "gpu"});

std::vector<std::string> list_key_values(std::string_view key, const Scenario& scenario) {
    std::vector<std::string> values;
    if (key == "batch") {
        for (int batch = 1; batch <= kMaxSearchedBatch; batch *= 2) values.push_back(std::to_string(batch));
    } else if (key == "net") {
        for (const Names names : {get_built_in_network_names(), get_built_in_transformer_names()}) {
            for (const std::string_view name : names) values.emplace_back(name);
        }
    } else if (key != "gpu") {
        for (const std::string_view choice : find_scenario_key(key)->choices()) values.emplace_back(choice);
    } else if (!file_exists(scenario.gpu)) {  // A GPU of the user's own is expected to resemble a built-in one.
        for (const Gpu& gpu : load_built_in_gpus()) {
            if (gpu.vendor != Vendor::cpu) values.push_back(gpu.id);
        }
    }
    return values;
}

void add_flag_candidates(const Scenario& scenario, std::span<const Measurement> measurements,
                         std::vector<ScenarioCorrection>& candidates) {
    for (const std::string_view key : kSearchedKeys) {
        const auto depends_on_key = [&](const Measurement& measurement) {
            return std::ranges::contains(measurement.unspecified_keys, key);
        };
        if (std::ranges::none_of(measurements, depends_on_key)) continue;
        const bool was_omitted = (key == "dtype" && !scenario.dtype) || (key == "batch" && !scenario.batch);
        for (const std::string& value : list_key_values(key, scenario)) {
            candidates.push_back({.setting = {std::string(key), value}, .was_omitted = was_omitted});
        }
    }
}

void add_cell_candidates(const TextFile& table, const Scenario& scenario, std::vector<ScenarioCorrection>& candidates) {
    for (const std::string_view key : kSearchedKeys) {
        // Some batch size matches any time.
        if (key == "batch") continue;
        const std::vector<std::string> cell_values = list_column_values(table, key);
        if (cell_values.size() > kMaxSearchedCellValues) continue;
        for (const std::string& cell_value : cell_values) {
            if (file_exists(cell_value)) continue;
            for (const std::string& value : list_key_values(key, scenario)) {
                candidates.push_back(
                    {.setting = {std::string(key), value}, .table_path = table.path, .cell_value = cell_value});
            }
        }
    }
}

std::vector<Measurement> measure_candidate(const MeasurementFiles& files, const Scenario& scenario,
                                           std::span<const Measurement> measurements,
                                           const ScenarioCorrection& candidate) {
    if (candidate.table_path.empty()) return measure_files(files, apply_settings(scenario, {&candidate.setting, 1}));
    const TextFile& table = *std::ranges::find(files.benchmark_tables, candidate.table_path, &TextFile::path);
    std::vector<Measurement> corrected(measurements.begin(), measurements.end());
    *std::ranges::find(corrected, table.path, &Measurement::path) =
        measure_benchmarks(replace_cells(table, candidate.cell_value, candidate.setting.value), scenario);
    return corrected;
}

std::size_t count_matched_rows(std::span<const Measurement> measurements) {
    std::size_t row_count = 0;
    for (const Measurement& measurement : measurements) row_count += measurement.rows.size();
    return row_count;
}

/// Empty where the candidate cannot run, or matches fewer rows than `measurements` have.
std::optional<double> evaluate_candidate(const MeasurementFiles& files, const Scenario& scenario,
                                         std::span<const Measurement> measurements,
                                         const ScenarioCorrection& candidate) try {
    const std::vector<Measurement> corrected = measure_candidate(files, scenario, measurements, candidate);
    if (count_matched_rows(corrected) < count_matched_rows(measurements)) return std::nullopt;
    return compute_robust_error(summarize_errors(compare_with_predictions(corrected, nullptr)));
} catch (const InputError&) {
    return std::nullopt;
}

}  // namespace

double compute_robust_error(const ErrorSummary& errors) {
    return std::min(errors.compute_mean_error().value_or(0), errors.compute_summed_error().value_or(0));
}

std::vector<ScenarioCorrection> list_scenario_corrections(const MeasurementFiles& files, const Scenario& scenario,
                                                          std::span<const Measurement> measurements,
                                                          const Progress& progress) {
    std::vector<ScenarioCorrection> candidates;
    add_flag_candidates(scenario, measurements, candidates);
    for (const TextFile& table : files.benchmark_tables) add_cell_candidates(table, scenario, candidates);
    std::vector<ScenarioCorrection> corrections;
    for (std::size_t index = 0; index < candidates.size(); ++index) {
        const ScenarioCorrection& candidate = candidates[index];
        const auto error = evaluate_candidate(files, scenario, measurements, candidate);
        if (error) corrections.emplace_back(candidate).error = *error;
        const double done_fraction = static_cast<double>(index + 1) / static_cast<double>(candidates.size());
        if (progress) progress("checking other scenarios", done_fraction);
    }
    std::ranges::stable_sort(corrections, {}, &ScenarioCorrection::error);
    return corrections;
}

}  // namespace layersim
