#pragma once

#include <cstddef>
#include <functional>
#include <limits>
#include <memory>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "sim/report/value.hpp"

// What a command returns. It describes its result once, as sections, and every view derives from that.
//
// An element with a `key` appears in the data formats (JSON, CSV, Python), and one with a `label` in the display
// formats (the terminal, the HTML page). Most have both.

namespace layersim {

struct Field {
    std::string key{};
    std::string label{};
    Unit unit = Unit::text;
    Value value{};
    std::string remark{};  ///< Shown beside the value.
};

/// Single values. They form a JSON object under `key`; without a key, they are members of the report itself.
struct FieldGroup {
    std::string key{};
    std::string heading{};
    std::vector<Field> fields{};
};

struct Column {
    std::string key{};
    std::string label{};
    Unit unit = Unit::text;
    std::function<Value(std::size_t row)> cell{};
    bool has_bar = false;
    bool is_optional = false;  ///< The terminal shows it only where there is room.

    /// The magnitude that fills a bar.
    [[nodiscard]] double compute_max_magnitude(std::span<const std::size_t> rows) const;
};

/// A JSON array of objects under `key`. Cells are computed when a view asks, so a table is cheap to copy.
struct Table {
    std::string key{};
    std::string heading{};
    std::vector<Column> columns{};
    std::size_t row_count = 0;
    std::string rank_by{};       ///< A truncated table keeps the rows that are largest in this column; else the first.
    bool show_all_rows = false;  ///< Truncated only under --top.
    bool is_csv = false;         ///< `--format csv` prints this table; by default, the first that has a key.

    /// A view of some of the rows, in the given order.
    [[nodiscard]] Table select_subset(std::vector<std::size_t> rows) const;
    /// The column must exist.
    [[nodiscard]] const Column& column(std::string_view column_key) const;
    /// The labelled columns that have something to show in these rows.
    [[nodiscard]] std::vector<const Column*> select_columns(std::span<const std::size_t> rows) const;
    /// Every row in order or, if there are more than `max_rows` (0 for no limit), those that `rank_by` keeps.
    [[nodiscard]] std::vector<std::size_t> select_rows(std::size_t max_rows) const;
    /// "The top 20 of 426 rows by time."
    [[nodiscard]] std::string describe_truncation(std::size_t rows) const;
};

/// The same without labels, so that only the data formats have it.
FieldGroup strip_labels(FieldGroup fields);
Table strip_labels(Table table, std::string key);

/// Builds a table over rows of any type:
///   TableOf("layers", "Layers", rows).add("name", "Layer", Unit::text, &Row::name).add(...).show_bar().build()
template <class Row>
class TableBuilder {
public:
    TableBuilder(std::string key, std::string heading, std::shared_ptr<const std::vector<Row>> rows)
        : rows_(std::move(rows)), table_{.key = std::move(key), .heading = std::move(heading)} {
        table_.row_count = rows_->size();
    }
    TableBuilder(std::string key, std::string heading, std::vector<Row> rows)
        : TableBuilder(std::move(key), std::move(heading), std::make_shared<const std::vector<Row>>(std::move(rows))) {}

    /// `get` is a member pointer or a function of a row. It outlives the caller, so it captures by value.
    template <class Getter>
    TableBuilder& add(std::string_view key, std::string_view label, Unit unit, const Getter& get) {
        return add_column(key, label, unit,
                          [rows = rows_, get](std::size_t row) { return Value(std::invoke(get, (*rows)[row])); });
    }

    /// These three qualify the column added last.
    TableBuilder& show_bar() { return set_flag(&Column::has_bar); }
    TableBuilder& mark_optional() { return set_flag(&Column::is_optional); }
    TableBuilder& rank_rows() {
        table_.rank_by = table_.columns.back().key;
        return *this;
    }

    TableBuilder& mark_csv() {
        table_.is_csv = true;
        return *this;
    }

    [[nodiscard]] Table build() { return std::move(table_); }

private:
    TableBuilder& add_column(std::string_view key, std::string_view label, Unit unit,
                             std::function<Value(std::size_t)> cell) {
        table_.columns.push_back({std::string(key), std::string(label), unit, std::move(cell)});
        return *this;
    }
    TableBuilder& set_flag(bool Column::* flag) {
        table_.columns.back().*flag = true;
        return *this;
    }

    std::shared_ptr<const std::vector<Row>> rows_;
    Table table_;
};

/// Drawn on the HTML page only. `x`, `y`, `color_by` and `name_by` are keys of columns of `data`.
struct Chart {
    enum class Kind : std::uint8_t {
        columns,  ///< One vertical bar a row, in order; `x` names it.
        bars,     ///< Horizontal bars, for a few rows; `x` names each.
        scatter,  ///< Both axes are logarithmic.
        lines,    ///< One line for each value of `color_by`, over a logarithmic `x`.
        area,     ///< A step function of `x`.
    };
    /// The line y = min(slope * x, ceiling): a roofline, or the diagonal of predicted against measured.
    struct ReferenceLine {
        std::string label{};
        double slope = 1;
        double ceiling = std::numeric_limits<double>::infinity();
    };

    Kind kind = Kind::columns;
    std::string heading{};
    Table data{};
    std::string x{};
    std::vector<std::string> y{};  ///< Several columns give several series.
    std::string color_by{};
    std::string name_by{};  ///< Names a point in its tooltip.
    std::string x_label{};  ///< By default, the column's label.
    std::string y_label{};
    std::vector<ReferenceLine> reference_lines{};
};

/// Sentences for the reader, wrapped to fit.
struct Paragraphs {
    std::string heading{};
    std::vector<std::string> lines{};
    std::vector<std::string> commands{};  ///< For the reader to paste into a shell.
};

struct Report;

/// Other reports' data under `key`, as a JSON array or, without `is_list`, as one object. Only the data formats have
/// them.
struct Nested {
    std::string key{};
    std::vector<Report> reports;
    bool is_list = true;
};

using Section = std::variant<FieldGroup, Table, Chart, Paragraphs, Nested>;

struct Report {
    std::string title{};
    std::string subtitle{};
    std::vector<Section> sections{};
    std::vector<std::string> notes{};  ///< Caveats: on standard error, on the page, and under `notes` in JSON.

    Report& add(Section section);
};

}  // namespace layersim
