#include "sim/analysis/profiles/benchmark_tables.hpp"

#include <algorithm>
#include <set>

#include "calibration/measurements/operator_table.hpp"
#include "sim/analysis/profiles/network_table.hpp"
#include "sim/support/error.hpp"
#include "sim/support/files.hpp"

namespace layersim {
namespace {

OperatorDefaults make_operator_defaults(const Scenario& scenario) {
    OperatorDefaults defaults{
        .gpu = scenario.gpu, .framework = scenario.framework, .layout = scenario.layout.value_or(Layout::nchw)};
    if (scenario.dtype) defaults.type = scenario.dtype->type;
    return defaults;
}

/// Records which of `keys` some row leaves to the flags, and which of its columns were not read.
void add_column_usage(const BenchmarkTable& table, std::initializer_list<std::string_view> keys,
                      Measurement& measurement) {
    std::ranges::copy_if(keys, std::back_inserter(measurement.unspecified_keys),
                         [&](std::string_view key) { return !table.is_always_specified(key); });
    if (auto note = table.describe_unread_columns()) measurement.notes.push_back(std::move(*note));
}

void add_operators(const TextFile& file, const Scenario& scenario, Measurement& measurement) {
    OperatorTable table(file.text, file.path, make_operator_defaults(scenario));
    const std::size_t op = table.csv().column("op").value_or(0);
    while (table.next()) {
        MatchedRow& row = measurement.rows.emplace_back(MatchedRow{.name = format_text("line {}", table.csv().line()),
                                                                   .type = to_lower(table.csv().cell(op)),
                                                                   .sample = table.read_measured_sample()});
        row.backward = row.sample.steps.front().calls.front().op.pass != Pass::forward;
    }
    add_column_usage(table.table(), {"gpu", "dtype"}, measurement);
    add_unused_flags_note(scenario, {"gpu", "framework", "dtype", "layout"}, measurement);
}

void add_networks(const TextFile& file, const Scenario& scenario, Measurement& measurement) {
    BenchmarkTable table = open_network_table(file.text, file.path);
    const std::vector<NetworkRow> rows = read_network_rows(table, scenario);
    add_column_usage(table, {"gpu", "batch", "mode", "dtype"}, measurement);
    std::vector<Sample> samples = make_network_samples(rows);
    for (std::size_t index = 0; index < rows.size(); ++index) {
        const Scenario& row_scenario = rows[index].scenario;
        measurement.network_settings.append_range(std::array<Setting, 4>{
            {{"net", row_scenario.net},
             {"batch", row_scenario.batch ? std::to_string(*row_scenario.batch) : "default"},
             {"mode", std::string(get_name(row_scenario.mode))},
             {"dtype", format_precision(row_scenario.dtype.value_or(Precision{samples[index].type}))}}});
        const std::string& location = rows[index].location;
        measurement.rows.push_back({.name = "line " + location.substr(location.rfind(':') + 1),
                                    .type = get_file_stem(rows[index].scenario.net),
                                    .sample = std::move(samples[index])});
    }
}

}  // namespace

bool is_benchmark_table(std::string_view text) { return is_operator_table(text) || is_network_table(text); }

Measurement measure_benchmarks(const TextFile& table, const Scenario& scenario) {
    const bool has_operators = is_operator_table(table.text);
    Measurement measurement{.path = table.path,
                            .format = has_operators ? "table of operators" : "table of networks",
                            .is_single_step = false};
    (has_operators ? add_operators : add_networks)(table, scenario, measurement);
    if (measurement.rows.empty()) throw InputError("{}: the {} has no rows; add some", table.path, measurement.format);
    return measurement;
}

std::vector<std::string> list_column_values(const TextFile& table, std::string_view key) {
    BenchmarkTable rows = is_operator_table(table.text) ? OperatorTable(table.text, table.path, {}).table()
                                                        : open_network_table(table.text, table.path);
    std::set<std::string> values;
    while (rows.next()) {
        if (rows.has_value(key)) values.emplace(rows.read_text(key));
    }
    return {values.begin(), values.end()};
}

TextFile replace_cells(const TextFile& table, std::string_view value, std::string_view replacement) {
    TextFile result{table.path, ""};
    for (std::string_view rest = table.text; !rest.empty();) {
        const std::string_view cell = rest.substr(0, rest.find_first_of(",;|\t\"\r\n"));
        result.text.append(trim_whitespace(cell) == value ? replacement : cell).append(rest.substr(cell.size(), 1));
        rest.remove_prefix(std::min(rest.size(), cell.size() + 1));
    }
    return result;
}

}  // namespace layersim
