#include <algorithm>
#include <array>
#include <cmath>

#include "sim/report/terminal.hpp"
#include "sim/support/text.hpp"
#include "sim/support/utf8.hpp"

namespace layersim {
namespace {

constexpr std::size_t kBarWidth = 9;
constexpr std::size_t kPreferredTextWidth = 40;  // Text is elided to this before an optional column is dropped.
constexpr std::size_t kMinTextWidth = 10;
constexpr TextAttribute kGainColor = "32";
constexpr TextAttribute kLossColor = "31";

TextAttribute get_category_color(std::string_view word) {
    using Entry = std::pair<std::string_view, TextAttribute>;
    static constexpr auto kColors =
        std::to_array<Entry>({{"compute", "34"}, {"dram", "33"}, {"l2", "32"}, {"latency", "35"}, {"launch", "90"}});
    const auto* found = std::ranges::find(kColors, word, &Entry::first);
    return found == kColors.end() ? kPlain : found->second;
}

std::string render_bar(double fraction) {
    static constexpr auto kEighths = std::to_array<std::string_view>({"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"});
    const auto eighths = static_cast<std::size_t>(std::lround(fraction * kBarWidth * kEighths.size()));
    std::string text;
    for (std::size_t full = 0; full < eighths / kEighths.size(); ++full) text += "█";
    return text.append(kEighths[eighths % kEighths.size()]);
}

/// A column as it will be printed.
struct PrintedColumn {
    const Column* column = nullptr;
    std::vector<std::string> cells{};
    std::size_t natural_width = 0;
    std::size_t width = 0;
    bool wraps = false;  ///< True for a last column of sentences.
    double bar_max = 0;  ///< 0 without a bar.

    [[nodiscard]] bool is_text() const { return column->unit == Unit::text; }
};

std::vector<PrintedColumn> format_columns(const Table& table, std::span<const std::size_t> rows) {
    std::vector<PrintedColumn> columns;
    for (const Column* column : table.select_columns(rows)) {
        PrintedColumn printed{.column = column, .bar_max = column->has_bar ? column->compute_max_magnitude(rows) : 0};
        for (const std::size_t row : rows) {
            const Value cell = column->cell(row);
            printed.cells.push_back(cell.number() ? format_value(cell, column->unit)
                                                  : make_printable(format_value(cell, column->unit)));
            printed.natural_width = std::max(printed.natural_width, count_characters(printed.cells.back()));
        }
        printed.natural_width = std::max(printed.natural_width, count_characters(column->label));
        printed.width =
            printed.is_text() ? std::min(printed.natural_width, kPreferredTextWidth) : printed.natural_width;
        columns.push_back(std::move(printed));
    }
    if (!columns.empty() && columns.back().is_text()) {
        const auto has_words = [](const std::string& cell) { return cell.contains(' '); };
        columns.back().wraps = std::ranges::any_of(columns.back().cells, has_words);
    }
    return columns;
}

std::size_t compute_line_width(const std::vector<PrintedColumn>& columns) {
    std::size_t width = Terminal::kIndent - Terminal::kGap;
    for (const PrintedColumn& printed : columns) {
        width += Terminal::kGap + printed.width + (printed.bar_max > 0 ? kBarWidth + 1 : 0);
    }
    return width;
}

/// Drops optional columns from the right, then narrows the widest text column. Unused width returns to text columns.
void fit_to_width(std::vector<PrintedColumn>& columns, std::size_t width) {
    for (std::size_t index = columns.size(); index-- > 0 && compute_line_width(columns) > width;) {
        if (columns[index].column->is_optional) columns.erase(columns.begin() + static_cast<std::ptrdiff_t>(index));
    }
    // Wrapping loses nothing, so a wrapping column shrinks before a name.
    const auto get_shrink_priority = [](const PrintedColumn& printed) {
        return !printed.is_text()                                         ? 0
               : printed.wraps && printed.width > kPreferredTextWidth / 2 ? kPreferredTextWidth + 1
                                                                          : printed.width;
    };
    while (compute_line_width(columns) > width) {
        PrintedColumn& widest = *std::ranges::max_element(columns, {}, get_shrink_priority);
        if (get_shrink_priority(widest) <= kMinTextWidth) break;
        --widest.width;
    }
    for (PrintedColumn& printed : columns) {
        if (compute_line_width(columns) > width) printed.bar_max = 0;
    }
    for (PrintedColumn& printed : columns) {
        printed.width =
            std::min(printed.natural_width, printed.width + width - std::min(width, compute_line_width(columns)));
    }
}

void print_cell(Terminal& terminal, const PrintedColumn& printed, std::string_view cell, TextAttribute attribute) {
    const std::string text = elide_middle(cell, printed.width);
    const std::size_t padding = printed.width - count_characters(text);
    const bool to_right = is_numeric(printed.column->unit);
    terminal.write_spaces(to_right ? padding : 0).write(text, attribute).write_spaces(to_right ? 0 : padding);
}

void print_bar(Terminal& terminal, const PrintedColumn& printed, double number, TextAttribute attribute) {
    if (printed.column->unit == Unit::time_change_us) attribute = number < 0 ? kGainColor : kLossColor;
    const std::string text = render_bar(std::abs(number) / printed.bar_max);
    terminal.write_spaces(1)
        .write(text, attribute.empty() ? kAccent : attribute)
        .write_spaces(kBarWidth - count_characters(text));
}

void print_row(Terminal& terminal, const std::vector<PrintedColumn>& columns, std::size_t line, std::size_t row) {
    const auto category =
        std::ranges::find(columns, Unit::category, [](const PrintedColumn& printed) { return printed.column->unit; });
    const TextAttribute bar_color = category == columns.end() ? kPlain : get_category_color(category->cells[line]);
    terminal.write_spaces(Terminal::kIndent);
    for (const PrintedColumn& printed : columns) {
        const std::string& cell = printed.cells[line];
        if (printed.wraps) {
            terminal.write_wrapped(cell, compute_line_width(columns) - printed.width);
            break;
        }
        print_cell(terminal, printed, cell, printed.column->unit == Unit::category ? get_category_color(cell) : kPlain);
        if (printed.bar_max > 0)
            print_bar(terminal, printed, printed.column->cell(row).number().value_or(0), bar_color);
        terminal.write_spaces(Terminal::kGap);
    }
    terminal.end_line();
}

}  // namespace

void print_table(Terminal& terminal, const Table& table) {
    const TextStyle& style = terminal.style();
    const auto rows = table.select_rows(table.show_all_rows && style.is_default_row_limit ? 0 : style.max_rows);
    std::vector<PrintedColumn> columns = format_columns(table, rows);
    if (columns.empty()) return;
    fit_to_width(columns, style.width);

    terminal.write_heading(table.heading);
    terminal.write_spaces(Terminal::kIndent);
    for (const PrintedColumn& printed : columns) {
        print_cell(terminal, printed, printed.column->label, kDim);
        terminal.write_spaces(Terminal::kGap + (printed.bar_max > 0 ? kBarWidth + 1 : 0));
    }
    terminal.end_line();
    for (std::size_t line = 0; line < rows.size(); ++line) print_row(terminal, columns, line, rows[line]);
    if (rows.size() == table.row_count) return;
    terminal.write_spaces(Terminal::kIndent)
        .write(table.describe_truncation(rows.size()) + " --all shows every row.", kDim)
        .end_line();
}

}  // namespace layersim
