#include <algorithm>
#include <charconv>
#include <utility>

#include "calibration/profiles/cells.hpp"
#include "calibration/profiles/layer_kind.hpp"
#include "calibration/profiles/tables.hpp"
#include "sim/support/error.hpp"
#include "sim/support/text.hpp"

namespace layersim {
namespace {

constexpr double kResolutionUs = 100;
constexpr std::size_t kMaxLinesAboveHeader = 200;

/// The next line without its bars.
std::string_view take_cell(std::string_view& text) {
    const std::string_view line = take_line(text);
    const std::size_t first = line.find_first_not_of("| \t");
    return first == std::string_view::npos ? "" : line.substr(first, line.find_last_not_of("| \t") + 1 - first);
}

/// Converts a table with one cell on each line to one with a row on each line. Rows keep their line numbers.
std::optional<std::string> join_cells_into_rows(std::string_view text, const std::string& path) {
    std::string table;
    while (!is_same_name(take_cell(text), "name")) {
        table += '\n';
        if (text.empty() || table.size() > kMaxLinesAboveHeader) return std::nullopt;
    }
    table += "name";
    std::size_t column_count = 0;  // Known at the first row, which starts with a layer's index.
    std::size_t cell_count = 1;
    std::size_t line_count = 0;
    while (!text.empty()) {
        const std::string_view cell = take_cell(text);
        ++line_count;
        if (cell.empty()) continue;
        if (column_count == 0 && cell_count == 1 && !is_same_name(cell, "direction")) return std::nullopt;
        if (column_count == 0 && starts_with_digit(cell)) column_count = cell_count;
        if (cell_count == column_count) {
            table.append(std::exchange(line_count, 0), '\n');
            cell_count = 0;
        }
        table.append(cell_count++ == 0 ? "" : "\t").append(cell);
    }
    if (cell_count != column_count && (cell_count > 1 || starts_with_digit(table.substr(table.rfind('\n') + 1)))) {
        throw InputError("{}: the last row of the table is truncated; copy the table again", path);
    }
    return cell_count == column_count ? table : table.substr(0, table.rfind('\n'));
}

/// Caffe's ResNets call a convolution "res2a_branch1" and a sum "res2a".
std::string infer_layer_type(std::string_view name) {
    if (name.ends_with("_split")) return "split";
    if (name == "input" || name == "data") return "input";
    if (name.starts_with("bn") || name.starts_with("scale")) return name.starts_with("bn") ? "norm" : "scale";
    const LayerKind kind = classify_layer(name);
    if (kind != LayerKind::other || !name.starts_with("res")) return std::string(get_name(kind));
    return name.contains("branch") ? "conv" : "add";
}

bool is_caffe_header(CsvReader::Columns columns) {
    const auto is_time = [](const CsvColumn& column) {
        return column.name.starts_with("min_time") || column.name.starts_with("expected_time");
    };
    return CsvReader::find(columns, "name") && CsvReader::find(columns, "direction") &&
           std::ranges::any_of(columns, is_time);
}

Profile read_rows(CsvReader& csv) {
    const std::size_t name_column = csv.column("name").value_or(0);
    const std::size_t direction = csv.column("direction").value_or(0);
    // The expected time varies less between identical layers than the minimum does.
    auto time = csv.find_time_column("expected_time");
    if (!time) time = csv.find_time_column("min_time");
    if (!time) csv.fail("the time column has no unit; name it 'Expected time (ms)'");

    std::vector<std::pair<std::size_t, ProfileRow>> indexed;
    while (csv.next()) {
        std::string_view name = csv.cell(name_column);
        std::size_t index = indexed.size();
        if (const std::size_t colon = name.find(':'); colon != std::string_view::npos && starts_with_digit(name)) {
            std::from_chars(name.begin(), name.end(), index);
            name = trim_whitespace(name.substr(colon + 1));
        }
        indexed.emplace_back(index,
                             ProfileRow{.name = std::string(name),
                                        .type = infer_layer_type(to_lower(name)),
                                        .backward = read_is_backward_cell(csv, direction),
                                        .gpu_us = read_time_cell_us(csv, time.value_or(CsvReader::TimeColumn{}))});
    }
    std::ranges::stable_sort(indexed, {},
                             [](const auto& entry) { return std::pair(entry.second.backward, entry.first); });
    Profile profile{.format = ProfileFormat::caffe, .framework = "caffe", .resolution_us = kResolutionUs};
    for (auto& [index, row] : indexed) profile.rows.push_back(std::move(row));
    const auto backward = std::ranges::count_if(profile.rows, &ProfileRow::backward);
    if (backward > 0 && 2 * backward != std::ssize(profile.rows)) {
        throw InputError(
            "{}: the table is truncated: {} of {} rows are backward, but half must be; copy the whole table",
            csv.path(), backward, profile.rows.size());
    }
    return profile;
}

}  // namespace

std::optional<Profile> read_caffe(std::string_view text, const std::string& path) {
    const std::optional<std::string> rows = join_cells_into_rows(text, path);
    auto csv = CsvReader::open(rows ? std::string_view(*rows) : text, path, is_caffe_header);
    if (!csv) return std::nullopt;
    return read_rows(*csv);
}

}  // namespace layersim
