#include <algorithm>
#include <cmath>

#include "sim/report/html_chart.hpp"
#include "sim/report/render.hpp"
#include "sim/support/embedded.hpp"
#include "sim/support/format.hpp"
#include "sim/support/text.hpp"
#include "sim/support/utf8.hpp"

namespace layersim {
namespace {

constexpr std::size_t kMaxUnfilteredRows = 12;   // A table this short needs no filter.
constexpr std::size_t kMaxHalfWidthColumns = 5;  // One this narrow can stand beside another.

/// Long enough to wrap: a sentence, or a very long name.
bool is_long(std::string_view text) {
    constexpr std::size_t kLongSentence = 24;
    constexpr std::size_t kLongName = 60;
    return text.size() > (text.contains(' ') ? kLongSentence : kLongName);
}

std::string escape_html(const std::string& text) {
    std::string html;
    for (const char character : make_printable(text)) {
        switch (character) {
            case '&': html += "&amp;"; break;
            case '<': html += "&lt;"; break;
            case '>': html += "&gt;"; break;
            case '"': html += "&quot;"; break;
            default: html += character;
        }
    }
    return html;
}

std::string render_heading(const std::string& heading) {
    return heading.empty() ? "" : format_text("<h2>{}</h2>", escape_html(heading));
}

std::string wrap_section(std::string_view classes, const std::string& content) {
    return content.empty() ? "" : format_text("<section class=\"{}\">{}</section>\n", classes, content);
}

std::string render_section(const Nested& /*data only*/) { return ""; }

std::string render_section(const FieldGroup& group) {
    constexpr double kMaxFieldsPerRow = 7;
    std::string items;
    double count = 0;
    for (const Field& field : group.fields) {
        if (field.label.empty()) continue;
        ++count;
        items += format_text("<div><dt>{}</dt><dd{}>{}<small>{}</small></dd></div>", escape_html(field.label),
                             is_numeric(field.unit) ? "" : " class=\"words\"",
                             escape_html(format_value(field.value, field.unit)), escape_html(field.remark));
    }
    if (items.empty()) return "";
    const double columns = std::ceil(count / std::ceil(count / kMaxFieldsPerRow));  // Rows of about equal length.
    return wrap_section(
        "facts", format_text(R"({}<dl style="--columns:{}">{}</dl>)", render_heading(group.heading), columns, items));
}

std::string render_section(const Paragraphs& paragraphs, std::string_view classes = "card") {
    if (paragraphs.lines.empty()) return "";
    std::string html = render_heading(paragraphs.heading);
    for (const std::string& line : paragraphs.lines) html += format_text("<p>{}</p>", escape_html(line));
    for (const std::string& command : paragraphs.commands) html += format_text("<pre>{}</pre>", escape_html(command));
    return wrap_section(classes, html);
}

std::string render_section(const Chart& chart) {
    const auto json = render_chart_json(chart);
    if (!json) return "";
    return wrap_section(chart.kind == Chart::Kind::columns ? "card" : "card half",
                        format_text(R"({}<div class="plot"><canvas role="img" aria-label="{}"></canvas>)"
                                    R"(<script type="application/json">{}</script></div>)",
                                    render_heading(chart.heading), escape_html(chart.heading), *json));
}

std::string render_cell(const Column& column, std::size_t row, double bar_max) {
    const Value cell = column.cell(row);
    const std::string text = escape_html(format_value(cell, column.unit));
    const auto number = cell.number();
    if (!number || !is_numeric(column.unit)) {
        if (column.unit == Unit::category && !text.empty()) return format_text(R"(<td class="category">{}</td>)", text);
        return format_text("<td{}>{}</td>", is_long(text) ? R"( class="long")" : "", text);
    }
    const std::string_view css_class = column.unit != Unit::time_change_us ? "" : *number < 0 ? " gain" : " loss";
    const std::string bar = bar_max == 0 ? ""
                                         : format_text(R"(<span class="bar{}" style="--share:{:.1f}%"></span>)",
                                                       css_class, 100 * std::abs(*number) / bar_max);
    return format_text(R"(<td class="number" data-value="{}">{}{}</td>)", *number, text, bar);
}

std::string render_grid(const std::vector<const Column*>& columns, std::span<const std::size_t> rows) {
    std::string html = "<table><thead><tr>";
    std::vector<double> bar_max;
    for (const Column* column : columns) {
        html += format_text("<th{}><button>{}</button></th>", is_numeric(column->unit) ? R"( class="number")" : "",
                            escape_html(column->label));
        bar_max.push_back(column->has_bar ? column->compute_max_magnitude(rows) : 0);
    }
    html += "</tr></thead><tbody>\n";
    const auto category = std::ranges::find(columns, Unit::category, &Column::unit);
    for (const std::size_t row : rows) {
        html += category == columns.end() ? "<tr>"
                                          : format_text(R"(<tr data-category="{}">)",
                                                        escape_html(format_value((*category)->cell(row), Unit::text)));
        for (std::size_t index = 0; index < columns.size(); ++index) {
            html += render_cell(*columns[index], row, bar_max[index]);
        }
        html += "</tr>\n";
    }
    return html + "</tbody></table>";
}

std::string render_section(const Table& table) {
    const auto rows = table.select_rows(kMaxPageRows);
    const auto columns = table.select_columns(rows);
    if (columns.empty()) return "";
    std::string html = format_text(
        R"(<div class="table-head">{}{}</div><div class="scroll">{}</div>)", render_heading(table.heading),
        rows.size() > kMaxUnfilteredRows ? R"(<input type="search" placeholder="Filter" aria-label="Filter the rows">)"
                                         : "",
        render_grid(columns, rows));
    if (rows.size() < table.row_count) {
        html += format_text("<small>{} --format csv gives every row.</small>",
                            escape_html(table.describe_truncation(rows.size())));
    }
    return wrap_section(columns.size() <= kMaxHalfWidthColumns ? "card half" : "card", html);
}

}  // namespace

std::string render_html(const Report& report) {
    std::string sections;
    for (const Section& section : report.sections) {
        sections += std::visit([](const auto& part) { return render_section(part); }, section);
    }
    sections += render_section(Paragraphs{.heading = "Notes", .lines = report.notes}, "card notes");
    const std::string title = escape_html(report.title);
    const std::string subtitle = escape_html(report.subtitle);
    const std::string_view style = get_embedded_text("sim/report/page.css");
    const std::string_view chart_library = get_embedded_text("chart.min.js");
    const std::string_view script = get_embedded_text("sim/report/page.js");
    return vformat_text(
        get_embedded_text("sim/report/page.html"),
        std::make_format_args(title, subtitle, style, sections, LAYERSIM_VERSION, chart_library, script));
}

}  // namespace layersim
