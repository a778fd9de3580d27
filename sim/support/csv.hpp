#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace layersim {

/// A header cell. "Layer Duration (us)" has the name "layer_duration" and the unit "us".
struct CsvColumn {
    std::string raw_name;
    std::string name;
    std::string unit;
};

/// Microseconds in one `unit` ("ms", "usecond", ...), where that is a unit of time.
std::optional<double> parse_time_unit_us(std::string_view unit);

/// Reads a table row by row, as people save one: separated by commas, semicolons, tabs or bars (Markdown), with titles
/// above the header, empty and short rows, and either decimal mark. The text must outlive the reader.
class CsvReader {
public:
    using Columns = std::span<const CsvColumn>;
    struct TimeColumn {
        std::size_t index = 0;
        double us_per_unit = 1;
    };

    /// Reads up to the first line whose columns `is_header` accepts. Nothing where no line near the start is one.
    static std::optional<CsvReader> open(std::string_view text, std::string path,
                                         const std::function<bool(Columns)>& is_header);
    static std::optional<std::size_t> find(Columns columns, std::string_view name);

    [[nodiscard]] Columns columns() const { return columns_; }
    /// Throws an InputError where two columns have the name.
    [[nodiscard]] std::optional<std::size_t> column(std::string_view name) const;
    /// The column `STEM_us`, `STEM (ms)` or the like. Throws an InputError where it has no unit of time.
    [[nodiscard]] std::optional<TimeColumn> find_time_column(std::string_view stem) const;

    /// Moves to the next row that holds anything, past Markdown rules and fences and repeats of the header.
    bool next();
    [[nodiscard]] std::span<const std::string> cells() const { return std::span(cells_).first(cell_count_); }
    /// Empty past the end of a short row.
    [[nodiscard]] std::string_view cell(std::size_t index) const;
    /// Nothing for an empty cell or a mark such as NaN. Throws an InputError for other text or an ambiguous number.
    [[nodiscard]] std::optional<double> number(std::size_t index) const;

    [[nodiscard]] const std::string& path() const { return path_; }
    [[nodiscard]] std::size_t line() const { return row_line_; }
    /// Throws an InputError that names the file and the current row's line.
    [[noreturn]] void fail(const std::string& message) const;

private:
    CsvReader(std::string_view text, std::string path) : rest_(text), path_(std::move(path)) {}

    std::string_view read_line();
    bool split(std::string_view line, bool may_continue);
    [[nodiscard]] bool is_data_row() const;
    [[nodiscard]] char infer_file_decimal_mark() const;

    std::string_view rest_;
    std::string_view body_;
    std::string path_;
    char separator_ = ',';
    std::vector<CsvColumn> columns_;
    std::vector<std::string> cells_;  ///< Never shrinks, so that rows reuse its strings.
    std::size_t cell_count_ = 0;
    std::size_t consumed_line_count_ = 0;
    std::size_t row_line_ = 0;
    mutable std::optional<char> decimal_mark_;
};

}  // namespace layersim
