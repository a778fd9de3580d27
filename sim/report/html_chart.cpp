#include "sim/report/html_chart.hpp"

#include <algorithm>
#include <array>

#include "sim/report/render.hpp"
#include "sim/support/format.hpp"

namespace layersim {
namespace {

using Kind = Chart::Kind;

constexpr auto kKindNames = std::to_array<std::string_view>({"columns", "bars", "scatter", "lines", "area"});

struct Point {
    std::size_t row = 0;
    Value x;
    double y = 0;
    std::string series;
    std::string name;
    std::string tooltip;
};

std::string format_cell(const Column& column, std::size_t row) { return format_value(column.cell(row), column.unit); }

std::string get_axis_label(const std::string& given, const Column& column) {
    return given.empty() ? column.label : given;
}

bool is_named_by_x(Kind kind) { return kind == Kind::columns || kind == Kind::bars; }

/// A logarithmic axis cannot show 0.
bool is_drawable(Kind kind, std::optional<double> x, std::optional<double> y) {
    if (!y || (!x && !is_named_by_x(kind))) return false;
    return kind == Kind::scatter ? *x > 0 && *y > 0 : kind != Kind::lines || *x > 0;
}

Point make_point(const Chart& chart, const Column& y, std::size_t row) {
    const Column& x = chart.data.column(chart.x);
    const bool named = is_named_by_x(chart.kind);
    Point point{.x = named ? Value(format_cell(x, row)) : x.cell(row), .y = y.cell(row).number().value_or(0)};
    const std::string y_name = chart.y.size() > 1 ? y.label : get_axis_label(chart.y_label, y);
    point.series = chart.color_by.empty() ? y_name : format_cell(chart.data.column(chart.color_by), row);
    point.name = chart.name_by.empty() ? (named ? format_cell(x, row) : point.series)
                                       : format_cell(chart.data.column(chart.name_by), row);
    point.tooltip = format_text("{}: {}", y_name, format_cell(y, row));
    if (!named) point.tooltip += format_text("; {}: {}", get_axis_label(chart.x_label, x), format_cell(x, row));
    return point;
}

std::vector<Point> make_points(const Chart& chart) {
    auto rows = chart.data.select_rows(kMaxPageRows);
    std::ranges::sort(rows);
    const Column& x = chart.data.column(chart.x);
    std::vector<Point> points;
    for (const std::string& key : chart.y) {
        const Column& y = chart.data.column(key);
        for (std::size_t index = 0; index < rows.size(); ++index) {
            if (!is_drawable(chart.kind, x.cell(rows[index]).number(), y.cell(rows[index]).number())) continue;
            points.emplace_back(make_point(chart, y, rows[index])).row = index;
        }
    }
    if (chart.kind == Kind::lines || chart.kind == Kind::area) {
        std::ranges::stable_sort(points, {}, [](const Point& point) { return point.x.number(); });
    }
    return points;
}

FieldGroup make_axis_spec(std::string key, const std::string& label, const Column& column) {
    const Scale scale = get_scale(column.unit);
    const auto suffix = [scale](const Scale::Step& step) { return format_text("{}{}", step.prefix, scale.symbol); };
    Table steps = TableBuilder("", "", std::vector(scale.steps.begin(), scale.steps.end()))
                      .add("size", "", Unit::number, &Scale::Step::size)
                      .add("suffix", "", Unit::text, suffix)
                      .build();
    return {
        .key = std::move(key),
        .fields = {{.key = "label", .value = get_axis_label(label, column)},
                   {.key = "is_percent", .value = column.unit == Unit::percent || column.unit == Unit::percent_change},
                   {.key = "steps", .value = std::move(steps)}}};
}

}  // namespace

std::optional<std::string> render_chart_json(const Chart& chart) {
    std::vector<Point> points = make_points(chart);
    if (points.empty()) return std::nullopt;
    Report spec;
    spec.add(FieldGroup{.fields = {{.key = "kind", .value = kKindNames.at(static_cast<std::size_t>(chart.kind))},
                                   {.key = "is_grouped", .value = chart.y.size() > 1}}});
    spec.add(make_axis_spec("x", chart.x_label, chart.data.column(chart.x)));
    spec.add(make_axis_spec("y", chart.y_label, chart.data.column(chart.y.front())));
    spec.add(TableBuilder("guides", "", chart.reference_lines)
                 .add("label", "", Unit::text, &Chart::ReferenceLine::label)
                 .add("slope", "", Unit::number, &Chart::ReferenceLine::slope)
                 .add("ceiling", "", Unit::number, &Chart::ReferenceLine::ceiling)
                 .build());
    spec.add(TableBuilder("points", "", std::move(points))
                 .add("row", "", Unit::count, &Point::row)
                 .add("x", "", Unit::number, &Point::x)
                 .add("y", "", Unit::number, &Point::y)
                 .add("series", "", Unit::text, &Point::series)
                 .add("name", "", Unit::text, &Point::name)
                 .add("tip", "", Unit::text, &Point::tooltip)
                 .build());
    return render_json(spec);
}

}  // namespace layersim
