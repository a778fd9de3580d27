#pragma once

#include <initializer_list>
#include <utility>

#include "calibration/profiles/trace_event.hpp"
#include "sim/support/csv.hpp"

// Readers of cells that several table formats have. Each reads the current row, and reports errors with its line.

namespace layersim {

/// The first of these columns that exists.
std::optional<std::size_t> find_any_column(CsvReader::Columns columns, std::initializer_list<std::string_view> names);

/// A count or size, which cannot be negative. Nothing for a missing column or value.
std::optional<double> read_amount_cell(const CsvReader& csv, std::optional<std::size_t> column);

/// A required time. A unit in the cell overrides the column's, and is required where `us_per_unit` is 0.
double read_time_cell_us(const CsvReader& csv, const CsvReader::TimeColumn& column);

/// "[1,3,224,224]" or "1x3x224x224". Of a list of shapes, the first. Empty for a missing column or value.
AxisSizes read_shape_cell(const CsvReader& csv, std::optional<std::size_t> column);

/// "forward" or "backward", in any case and also as "fwd" and "bwd".
bool read_is_backward_cell(const CsvReader& csv, std::size_t column);

/// Parses the numbers of a table that Nsight wrote in the user's locale. Only the measured columns show the decimal
/// separator, since others, such as the compute capability "9.0", are the same in every locale.
class LocalizedAmounts {
public:
    using ColumnFilter = bool (*)(const CsvColumn&);

    /// `csv` is at its header.
    LocalizedAmounts(CsvReader csv, ColumnFilter is_measured) : scanner_(std::move(csv)), is_measured_(is_measured) {}

    /// Nothing for a cell without a separator, or one that is not an amount. `is_integer` resolves "123.456" where no
    /// cell shows the decimal separator.
    std::optional<double> parse(std::string_view cell, bool is_integer);

private:
    /// Scans the table up to the first cell that shows it; 0 where none does.
    char find_decimal_mark();

    CsvReader scanner_;
    ColumnFilter is_measured_;
    char decimal_mark_ = 0;
};

}  // namespace layersim
