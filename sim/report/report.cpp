#include "sim/report/report.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <stdexcept>

#include "sim/support/format.hpp"
#include "sim/support/text.hpp"

namespace layersim {

double Column::compute_max_magnitude(std::span<const std::size_t> rows) const {
    double maximum = 0;
    for (const std::size_t row : rows) maximum = std::max(maximum, std::abs(cell(row).number().value_or(0)));
    return maximum;
}

Table Table::select_subset(std::vector<std::size_t> rows) const {
    Table part = *this;
    part.row_count = rows.size();
    const auto indices = std::make_shared<const std::vector<std::size_t>>(std::move(rows));
    for (Column& column : part.columns) {
        column.cell = [indices, cell = std::move(column.cell)](std::size_t row) { return cell((*indices)[row]); };
    }
    return part;
}

const Column& Table::column(std::string_view column_key) const {
    const auto found = std::ranges::find(columns, column_key, &Column::key);
    if (found == columns.end()) throw std::logic_error("the table has no column " + std::string(column_key));
    return *found;
}

std::vector<const Column*> Table::select_columns(std::span<const std::size_t> rows) const {
    std::vector<const Column*> shown;
    for (const Column& column : columns) {
        const auto is_filled = [&](std::size_t row) { return !format_value(column.cell(row), Unit::text).empty(); };
        if (!column.label.empty() && std::ranges::any_of(rows, is_filled)) shown.push_back(&column);
    }
    return shown;
}

std::vector<std::size_t> Table::select_rows(std::size_t max_rows) const {
    std::vector<std::size_t> rows(row_count);
    std::iota(rows.begin(), rows.end(), 0);
    if (max_rows == 0 || row_count <= max_rows) return rows;
    if (!rank_by.empty()) {
        const Column& rank = column(rank_by);
        std::vector<double> sizes(row_count);
        for (const std::size_t row : rows) sizes[row] = std::abs(rank.cell(row).number().value_or(0));
        std::ranges::partial_sort(rows, rows.begin() + max_rows, {},
                                  [&](std::size_t row) { return std::pair(-sizes[row], row); });
    }
    rows.resize(max_rows);
    return rows;
}

std::string Table::describe_truncation(std::size_t rows) const {
    const std::string part =
        format_text("{} of {} rows", format_value(rows, Unit::count), format_value(row_count, Unit::count));
    if (rank_by.empty()) return format_text("The first {}.", part);
    return format_text("The top {} by {}.", part, to_lower(column(rank_by).label));
}

FieldGroup strip_labels(FieldGroup group) {
    for (Field& field : group.fields) field.label.clear();
    return group;
}

Table strip_labels(Table table, std::string key) {
    table.key = std::move(key);
    for (Column& column : table.columns) column.label.clear();
    return table;
}

Report& Report::add(Section section) {
    sections.push_back(std::move(section));
    return *this;
}

}  // namespace layersim
