#include <algorithm>
#include <charconv>

#include "sim/report/render.hpp"
#include "sim/support/error.hpp"
#include "sim/support/text.hpp"
#include "sim/support/utf8.hpp"

namespace layersim {
namespace {

bool is_number(std::string_view text) {
    double number = 0;
    return std::from_chars(text.begin(), text.end(), number).ptr == text.end();
}

bool could_run_as_formula(std::string_view text) {
    return !text.empty() && std::string_view("=+-@\t\r").contains(text.front()) && !is_number(text);
}

/// Escapes the field that `out` holds from index `start` on.
void escape_field(std::string& out, std::size_t start) {
    // First, since dropping an invalid byte can expose a formula.
    if (std::ranges::any_of(std::string_view(out).substr(start), [](unsigned char byte) { return byte > 0x7f; })) {
        out.replace(start, std::string::npos, make_valid_utf8(std::string_view(out).substr(start)));
    }
    if (could_run_as_formula(std::string_view(out).substr(start))) out.insert(start, 1, '\'');
    // A semicolon or a tab separates fields for a spreadsheet in some locales.
    const auto needs_quotes = [](char character) {
        return character == ',' || character == ';' || character == '"' || character == '\t' || character == '\n' ||
               character == '\r';
    };
    if (std::ranges::none_of(std::string_view(out).substr(start), needs_quotes)) return;
    const std::string text = out.substr(start);
    out.resize(start);
    out += '"';
    for (const char character : text) out.append(character == '"' ? 2 : 1, character);
    out += '"';
}

template <class Cell>
void append_line(std::string& out, const Table& table, Cell cell) {
    for (const Column& column : table.columns) {
        if (column.key.empty()) continue;
        const std::size_t start = out.size();
        append_plain(out, cell(column));
        escape_field(out, start);
        out += ',';
    }
    out.back() = '\n';
}

}  // namespace

const Table& get_main_table(const Report& report) {
    const Table* first_keyed = nullptr;
    for (const Section& section : report.sections) {
        const auto* table = std::get_if<Table>(&section);
        if (table == nullptr) continue;
        if (table->is_csv) return *table;
        if (first_keyed == nullptr && !table->key.empty()) first_keyed = table;
    }
    if (first_keyed == nullptr) throw UsageError("this result has no table to print as CSV; use --format json");
    return *first_keyed;
}

std::string render_csv(const Report& report) {
    constexpr std::size_t kSampleDivisor = 16;
    const Table& table = get_main_table(report);
    std::string out;
    append_line(out, table, [](const Column& column) { return Value(column.key); });
    for (std::size_t row = 0; row < table.row_count; ++row) {
        // Growing by doubling would touch a long table's memory twice over; pages that stay unused cost nothing.
        if (row > 0 && row == table.row_count / kSampleDivisor) out.reserve(out.size() * (kSampleDivisor + 4));
        append_line(out, table, [row](const Column& column) { return column.cell(row); });
    }
    return out;
}

}  // namespace layersim
