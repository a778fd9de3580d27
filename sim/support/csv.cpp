#include "sim/support/csv.hpp"

#include <csv.h>

#include <algorithm>
#include <array>
#include <memory>

#include "sim/support/error.hpp"
#include "sim/support/files.hpp"
#include "sim/support/localized_number.hpp"
#include "sim/support/names.hpp"
#include "sim/support/text.hpp"

namespace layersim {
namespace {

constexpr std::size_t kMaxLinesAboveHeader = 2000;
constexpr std::size_t kMaxColumnCount = 10000;
constexpr std::size_t kMaxRowBytes = kMiB;
constexpr auto kMissingValues = std::to_array<std::string_view>({"", "nan", "n/a", "na", "#n/a", "null", "none", "-"});

CsvColumn parse_column_header(const std::string& raw_name) {
    std::string name = to_lower(raw_name);
    std::string unit;
    if (const std::size_t open = name.find_last_of("(["); open != std::string::npos && open > 0) {
        unit = trim_whitespace(name.substr(open + 1, name.find_first_of(".)]", open) - open - 1));
        name.resize(open);
    }
    name = std::string(trim_whitespace(name));
    std::ranges::replace_if(name, [](char character) { return character == ' ' || character == '-'; }, '_');
    return {raw_name, name, unit};
}

std::string_view strip_outer_pipes(std::string_view line) {
    line = trim_whitespace(line);
    if (line.starts_with('|')) line.remove_prefix(1);
    if (line.ends_with('|')) line.remove_suffix(1);
    return line;
}

}  // namespace

std::optional<double> parse_time_unit_us(std::string_view unit) {
    static constexpr auto kUnits = std::to_array<std::pair<std::string_view, double>>({{"n", 1e-3},
                                                                                       {"nano", 1e-3},
                                                                                       {"u", 1},
                                                                                       {"\u00B5", 1},
                                                                                       {"\u03BC", 1},
                                                                                       {"micro", 1},
                                                                                       {"m", 1e3},
                                                                                       {"milli", 1e3},
                                                                                       {"", 1e6}});
    static constexpr auto kSeconds = std::to_array<std::string_view>({"s", "sec", "secs", "second", "seconds"});
    for (const auto& [prefix, us] : kUnits) {
        if (is_same_name(unit.substr(0, prefix.size()), prefix) && find_name(unit.substr(prefix.size()), kSeconds)) {
            return us;
        }
    }
    return std::nullopt;
}

std::optional<CsvReader> CsvReader::open(std::string_view text, std::string path,
                                         const std::function<bool(Columns)>& is_header) {
    CsvReader reader(strip_byte_order_mark(text), std::move(path));
    while (!reader.rest_.empty() && reader.consumed_line_count_ < kMaxLinesAboveHeader) {
        const std::string_view line = reader.read_line();
        if (line.size() > kMaxRowBytes) break;
        reader.row_line_ = reader.consumed_line_count_;
        for (const char separator : {'\t', '|', ';', ','}) {
            if (!line.contains(separator)) continue;
            reader.separator_ = separator;
            if (!reader.split(line, false)) continue;
            reader.columns_.clear();
            std::ranges::transform(reader.cells(), std::back_inserter(reader.columns_), parse_column_header);
            if (!is_header(reader.columns_)) continue;
            reader.body_ = reader.rest_;
            return reader;
        }
    }
    return std::nullopt;
}

std::optional<std::size_t> CsvReader::find(Columns columns, std::string_view name) {
    const auto found = std::ranges::find(columns, name, &CsvColumn::name);
    if (found == columns.end()) return std::nullopt;
    return static_cast<std::size_t>(found - columns.begin());
}

std::optional<std::size_t> CsvReader::column(std::string_view name) const {
    if (std::ranges::count(columns_, name, &CsvColumn::name) > 1) {
        throw InputError("{}: two columns are named '{}'; remove or rename one", path_, name);
    }
    return find(columns_, name);
}

std::optional<CsvReader::TimeColumn> CsvReader::find_time_column(std::string_view stem) const {
    for (const CsvColumn& candidate : columns_) {
        const std::string_view name = candidate.name;
        if (!name.starts_with(stem)) continue;
        const bool has_suffix = name.size() > stem.size();
        if (has_suffix && name[stem.size()] != '_') continue;
        const auto us = parse_time_unit_us(has_suffix ? name.substr(stem.size() + 1) : candidate.unit);
        if (us) return TimeColumn{*column(name), *us};
    }
    if (!column(stem)) return std::nullopt;
    throw InputError("{0}: the column '{1}' has no unit of time; name it {1}_us or {1}_ms", path_, stem);
}

std::string_view CsvReader::read_line() {
    ++consumed_line_count_;
    return take_line(rest_);
}

/// False for a row that exceeds the limits or leaves a quote open.
bool CsvReader::split(std::string_view line, bool may_continue) {
    csv_parser storage{};
    csv_init(&storage, 0);
    const std::unique_ptr<csv_parser, decltype(&csv_free)> parser(&storage, csv_free);
    csv_set_delim(parser.get(), static_cast<unsigned char>(separator_));
    cell_count_ = 0;

    struct Row {
        CsvReader& reader;
        bool ended = false;
    } row{*this};
    const auto on_cell = [](void* text, std::size_t size, void* state) {
        CsvReader& reader = static_cast<Row*>(state)->reader;
        if (reader.cell_count_ > kMaxColumnCount) return;
        if (reader.cell_count_ == reader.cells_.size()) reader.cells_.emplace_back();
        reader.cells_[reader.cell_count_++] = trim_whitespace({static_cast<const char*>(text), size});
    };
    const auto on_end = [](int /*terminator*/, void* state) { static_cast<Row*>(state)->ended = true; };
    if (separator_ == '|') line = strip_outer_pipes(line);
    if (line.find_first_not_of(" \t") == std::string_view::npos) return true;
    for (std::size_t row_bytes = line.size(); row_bytes <= kMaxRowBytes; row_bytes += line.size() + 1) {
        csv_parse(parser.get(), line.data(), line.size(), on_cell, on_end, &row);
        csv_parse(parser.get(), "\n", 1, on_cell, on_end, &row);
        if (row.ended || !may_continue || rest_.empty()) break;
        line = read_line();
    }
    return row.ended && cell_count_ <= kMaxColumnCount;
}

bool CsvReader::is_data_row() const {
    const auto is_rule = [](const std::string& text) { return text.find_first_not_of("-:`") == std::string::npos; };
    return !std::ranges::all_of(cells(), is_rule) &&
           !std::ranges::equal(cells(), columns_, {}, {}, &CsvColumn::raw_name);
}

bool CsvReader::next() {
    while (!rest_.empty()) {
        const std::string_view line = read_line();
        row_line_ = consumed_line_count_;
        if (!split(line, true)) {
            fail(format_text("a quote is never closed, or the row has over {} cells or 1 MiB; correct the row",
                             kMaxColumnCount));
        }
        if (is_data_row()) return true;
    }
    return false;
}

std::string_view CsvReader::cell(std::size_t index) const {
    return index < cell_count_ ? std::string_view(cells_[index]) : std::string_view();
}

/// The mark that the first unambiguous cell implies, or 0.
char CsvReader::infer_file_decimal_mark() const {
    if (decimal_mark_) return *decimal_mark_;
    decimal_mark_ = 0;
    CsvReader scan(body_, path_);
    scan.separator_ = separator_;
    while (*decimal_mark_ == 0 && !scan.rest_.empty()) {
        scan.split(scan.read_line(), true);
        for (const std::string& text : scan.cells()) {
            const std::string_view cell = text;
            const std::size_t number_end = cell.find_last_of("0123456789") + 1;
            const bool has_unit = parse_time_unit_us(trim_whitespace(cell.substr(number_end))).has_value();
            if (*decimal_mark_ == 0) decimal_mark_ = infer_decimal_mark(has_unit ? cell.substr(0, number_end) : cell);
        }
    }
    return *decimal_mark_;
}

std::optional<double> CsvReader::number(std::size_t index) const {
    const std::string_view text = cell(index);
    const std::string_view name = index < columns_.size() ? std::string_view(columns_[index].raw_name) : "a cell";
    const bool has_comma = text.contains(',');
    char mark = '.';
    if (has_comma || (separator_ != ',' && text.contains('.'))) {
        mark = infer_decimal_mark(text);
        if (mark == 0) mark = infer_file_decimal_mark();
        // Spreadsheets write semicolons where the comma is the decimal mark, so neither reading is safe there.
        const bool unsafe = separator_ == ';' || (has_comma && separator_ != ',');
        if (mark == 0 && unsafe && parse_localized_number(text, '.')) {
            fail(
                format_text("{} is '{}', which may be a decimal or thousands; write it without a thousands "
                            "separator, or with one more decimal",
                            make_excerpt(name), make_excerpt(text)));
        }
    }
    if (const auto value = parse_localized_number(text, mark == 0 ? '.' : mark)) return value;
    if (find_name(text, kMissingValues)) return std::nullopt;
    fail(format_text("{} is '{}', which is not a number", make_excerpt(name), make_excerpt(text)));
}

void CsvReader::fail(const std::string& message) const { throw InputError("{}:{}: {}", path_, row_line_, message); }

}  // namespace layersim
