#include <algorithm>
#include <utility>

#include "calibration/profiles/cells.hpp"
#include "calibration/profiles/tables.hpp"
#include "sim/support/format.hpp"

namespace layersim {
namespace {

/// In order of precedence: the most specific name first.
constexpr auto kTimeStems = std::to_array<std::string_view>(
    {"gpu_time", "kernel_time", "cuda_time", "measured", "time", "duration", "latency", "layer_time", "runtime",
     "median_time", "mean_time", "average_time", "avg_time", "avg._time", "median", "mean", "average", "avg"});

std::optional<std::size_t> find_name_column(CsvReader::Columns columns) {
    return find_any_column(columns, {"layer_name", "name", "layer", "node", "module"});
}

/// A column named after a unit alone, such as "ms".
std::optional<CsvReader::TimeColumn> find_unit_column(CsvReader::Columns columns) {
    for (std::size_t index = 0; index < columns.size(); ++index) {
        const auto us = columns[index].name.size() > 1 ? parse_time_unit_us(columns[index].name) : std::nullopt;
        if (us) return CsvReader::TimeColumn{index, *us};
    }
    return std::nullopt;
}

bool is_header(CsvReader::Columns columns) {
    const auto is_time = [](const CsvColumn& column) {
        return std::ranges::any_of(kTimeStems, [&](std::string_view stem) { return column.name.starts_with(stem); });
    };
    return find_name_column(columns) && (std::ranges::any_of(columns, is_time) || find_unit_column(columns));
}

CsvReader::TimeColumn find_time_column(const CsvReader& csv) {
    if (const auto column = find_unit_column(csv.columns())) return *column;
    for (const std::string_view stem : kTimeStems) {
        const auto bare = csv.column(stem);
        if (bare && csv.columns()[*bare].unit.empty()) return {*bare, 0};
        if (const auto column = csv.find_time_column(stem)) return *column;
    }
    csv.fail("no column is a time with a unit; name one time_us or time_ms");
}

/// Merges a layer's consecutive `backward_data` and `backward_filter` rows into one backward row.
void merge_gradient_rows(std::vector<ProfileRow>& rows, std::string_view pass, std::string& last_pass) {
    const bool is_new_pass = !is_same_name(pass, std::exchange(last_pass, pass));
    if (rows.size() < 2 || !is_new_pass) return;
    const ProfileRow& last = rows.back();
    ProfileRow& previous = rows[rows.size() - 2];
    if (!last.backward || !previous.backward || last.name != previous.name) return;
    accumulate_optional(previous.gpu_us, last.gpu_us.value_or(0));
    rows.pop_back();
}

/// Columns that describe the whole run: the scenario key, and the column's spellings.
constexpr auto kScenarioColumns = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"gpu", "gpu gpu_name"},
    {"batch", "batch batch_size batchsize bs"},
    {"seq-len", "seq_len seqlen seq_length sequence_length"},
    {"dtype", "dtype precision data_type datatype"},
    {"layout", "layout memory_format data_format"},
});

/// Adds the value of one such column to the profile's settings. `rows` is a copy that is still at the header.
void read_scenario_column(CsvReader rows, std::size_t column, std::string_view key, Profile& profile) {
    std::string value;
    while (rows.next()) {
        if (rows.cell(column).empty()) continue;
        if (value.empty()) value = rows.cell(column);
        if (value == rows.cell(column)) continue;
        profile.uncalibratable_reason = format_text(
            "the column {0} has the values '{1}' and '{2}', but a table of layer times is one run; split the table, or "
            "rename the column to note_{0} to ignore it",
            rows.columns()[column].name, make_excerpt(value), make_excerpt(rows.cell(column)));
        return;
    }
    if (!value.empty()) profile.settings.emplace_back(key, value);
}

void read_scenario_columns(const CsvReader& csv, Profile& profile) {
    for (const auto& [key, spellings] : kScenarioColumns) {
        for (const std::string_view spelling : split_string(spellings, " ")) {
            if (const auto column = csv.column(spelling)) read_scenario_column(csv, *column, key, profile);
        }
    }
}

}  // namespace

std::optional<Profile> read_layer_times(std::string_view text, const std::string& path) {
    auto csv = CsvReader::open(text, path, is_header);
    if (!csv) return std::nullopt;
    const std::size_t name = find_name_column(csv->columns()).value_or(0);
    const auto type = find_any_column(csv->columns(), {"type", "layer_type"});
    const auto pass = find_any_column(csv->columns(), {"pass", "direction"});
    const auto shape = find_any_column(csv->columns(), {"input_shape"});
    const CsvReader::TimeColumn time = find_time_column(*csv);

    Profile profile{.format = ProfileFormat::layer_times};
    read_scenario_columns(*csv, profile);
    std::string last_pass;
    while (csv->next()) {
        if (is_same_name(csv->cell(name), "total") || is_same_name(csv->cell(name), "sum")) continue;
        if (csv->cell(name).empty()) csv->fail("the row names no layer; name it or remove the row");
        profile.rows.push_back(
            {.name = std::string(csv->cell(name)),
             .type = std::string(type ? csv->cell(*type) : ""),
             .backward = pass && !is_same_name(csv->cell(*pass), "optimizer") && read_is_backward_cell(*csv, *pass),
             .input_shape = read_shape_cell(*csv, shape),
             .gpu_us = read_time_cell_us(*csv, time)});
        if (pass) merge_gradient_rows(profile.rows, csv->cell(*pass), last_pass);
    }
    return profile;
}

}  // namespace layersim
