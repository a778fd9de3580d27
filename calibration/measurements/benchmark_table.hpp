#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "sim/support/csv.hpp"
#include "sim/support/error.hpp"

namespace layersim {

/// A column's name, and the other spellings of it, separated by spaces.
struct ColumnAliases {
    std::string_view name;
    std::string_view aliases;
};

/// Reads a table of operators or of networks by column name, and tracks the cells that were not read.
class BenchmarkTable {
public:
    BenchmarkTable(CsvReader csv, std::span<const ColumnAliases> aliases);

    bool next();
    [[nodiscard]] const CsvReader& csv() const { return csv_; }
    /// Whether the column exists and had a value in every row that was checked.
    [[nodiscard]] bool is_always_specified(std::string_view name) const;
    /// False for an empty cell and for a mark such as "n/a".
    [[nodiscard]] bool has_value(std::string_view name) const { return find_cell(name).has_value(); }

    /// These mark the cell as read. Without a value, they return nothing or empty text.
    std::optional<std::size_t> read_cell_index(std::string_view name);
    std::string_view read_text(std::string_view name);
    std::optional<double> read_number(std::string_view name);
    /// The row's measured time, whose unit is in the header or in the cell. Throws an InputError that names the line.
    [[nodiscard]] double read_time_us() const;

    /// Call after reading a row. Throws an InputError for an unread cell that seems to set a shape or the scenario.
    void check_unread_cells();
    /// Names the other columns that had unread cells.
    [[nodiscard]] std::optional<std::string> describe_unread_columns() const;
    /// Rethrows an error about the current row with its file and line.
    [[noreturn]] void fail(const InputError& error) const;

private:
    struct ColumnState {
        bool is_read = false;  ///< In the current row.
        bool is_annotation = false;
        bool has_unread_cell = false;
        bool has_absent_cell = false;
    };

    [[nodiscard]] std::optional<std::size_t> find_cell(std::string_view name) const;

    CsvReader csv_;
    std::map<std::string, std::size_t, std::less<>> indices_;
    std::optional<CsvReader::TimeColumn> time_column_;
    std::vector<ColumnState> states_;
};

}  // namespace layersim
