#include "calibration/profiles/cells.hpp"

#include <charconv>

#include "sim/support/format.hpp"
#include "sim/support/localized_number.hpp"
#include "sim/support/text.hpp"

namespace layersim {
namespace {

/// Sums and products of such amounts stay finite.
constexpr double kMaxAmount = 1e30;

/// "1.5 ms". Nothing for any other cell.
std::optional<double> parse_time_with_unit_us(std::string_view cell) {
    const std::size_t unit = cell.find_last_of("0123456789") + 1;
    if (unit == cell.size()) return std::nullopt;
    const std::string_view number = cell.substr(0, unit);
    const char mark = number.contains(',') ? infer_decimal_mark(number) : '.';
    const auto us = parse_time_unit_us(trim_whitespace(cell.substr(unit)));
    const auto value = mark == 0 ? std::nullopt : parse_localized_number(number, mark);
    if (!us || !value || *value < 0 || *value > kMaxAmount) return std::nullopt;
    return *value * *us;
}

}  // namespace

std::optional<std::size_t> find_any_column(CsvReader::Columns columns, std::initializer_list<std::string_view> names) {
    for (const std::string_view name : names) {
        if (const auto column = CsvReader::find(columns, name)) return column;
    }
    return std::nullopt;
}

std::optional<double> read_amount_cell(const CsvReader& csv, std::optional<std::size_t> column) {
    if (!column) return std::nullopt;
    const std::optional<double> amount = csv.number(*column);
    if (amount && (*amount < 0 || *amount > kMaxAmount)) {
        csv.fail(format_text("{} is {:g}, but a measured value must be from 0 to 1e30; correct the cell",
                             make_excerpt(csv.columns()[*column].raw_name), *amount));
    }
    return amount;
}

double read_time_cell_us(const CsvReader& csv, const CsvReader::TimeColumn& column) {
    if (const auto time_us = parse_time_with_unit_us(csv.cell(column.index))) return *time_us;
    if (column.us_per_unit == 0) {
        csv.fail(
            format_text("the time has no unit; name its column {0}_us or {0}_ms", csv.columns()[column.index].name));
    }
    const std::optional<double> time = read_amount_cell(csv, column.index);
    if (!time) {
        csv.fail(format_text("the row has no value for '{}'; fill it in, or copy the file again if it is truncated",
                             make_excerpt(csv.columns()[column.index].raw_name)));
    }
    return time.value_or(0) * column.us_per_unit;
}

AxisSizes read_shape_cell(const CsvReader& csv, std::optional<std::size_t> column) {
    if (!column) return {};
    std::string_view text = csv.cell(*column);
    text = text.substr(0, text.find_first_of("])"));
    AxisSizes shape;
    for (std::size_t digit = 0; (digit = text.find_first_of("0123456789")) != std::string_view::npos;) {
        const auto [end, error] = std::from_chars(text.begin() + digit, text.end(), shape.emplace_back());
        if (error != std::errc{})
            csv.fail(
                format_text("'{}' is not a shape; write one such as 1x3x224x224", make_excerpt(csv.cell(*column))));
        text = {end, text.end()};
    }
    return shape;
}

bool read_is_backward_cell(const CsvReader& csv, std::size_t column) {
    const std::string direction = to_lower(csv.cell(column));
    if (direction.starts_with("backward") || direction == "bwd") return true;
    if (direction != "forward" && direction != "fwd") {
        csv.fail(format_text("'{}' is not a direction; write forward or backward", make_excerpt(direction)));
    }
    return false;
}

std::optional<double> LocalizedAmounts::parse(std::string_view cell, bool is_integer) {
    if (cell.find_first_of(".,") == std::string_view::npos) return std::nullopt;
    char mark = infer_decimal_mark(cell);
    if (mark == 0) mark = find_decimal_mark();
    if (mark == 0 && is_integer) mark = cell.contains('.') ? ',' : '.';
    const auto amount = mark == 0 ? std::nullopt : parse_localized_number(cell, mark);
    return amount >= 0 && amount <= kMaxAmount ? amount : std::nullopt;
}

char LocalizedAmounts::find_decimal_mark() {
    while (decimal_mark_ == 0 && scanner_.next()) {
        for (std::size_t index = 0; decimal_mark_ == 0 && index < scanner_.columns().size(); ++index) {
            if (is_measured_(scanner_.columns()[index])) decimal_mark_ = infer_decimal_mark(scanner_.cell(index));
        }
    }
    return decimal_mark_;
}

}  // namespace layersim
