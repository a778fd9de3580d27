#include "sim/report/views/operator_table_view.hpp"

#include "sim/support/format.hpp"
#include "sim/support/names.hpp"

namespace layersim {
namespace {

constexpr auto kAddedColumns = std::to_array<std::string_view>({"predicted_us", "low_us", "high_us", "note"});
constexpr auto kLeadingColumns = std::to_array<std::string_view>({"op", "gpu", "dtype"});

std::string format_operator_details(const std::vector<CsvColumn>& columns, const CellBuffer& cells,
                                    const OperatorResultRow& row) {
    std::string text;
    for (std::size_t column = 0; column < columns.size(); ++column) {
        const std::string_view cell = cells.at(row.index, column);
        const std::string& name = columns[column].name;
        if (cell.empty() || find_name(name, kLeadingColumns) || find_name(columns[column].raw_name, kAddedColumns)) {
            continue;
        }
        text += format_text("{}={} ", name, cell);
    }
    return row.prediction.note.empty() ? text : format_text("{}({})", text, row.prediction.note);
}

Table make_operator_table(const std::vector<CsvColumn>& columns, const std::shared_ptr<const CellBuffer>& cells,
                          std::vector<OperatorResultRow> rows) {
    TableBuilder table("operators", "", std::move(rows));
    for (std::size_t column = 0; column < columns.size(); ++column) {
        const auto& [raw_name, name, unit] = columns[column];
        if (find_name(raw_name, kAddedColumns)) continue;
        table.add(raw_name.empty() ? format_text("column_{}", column + 1) : raw_name,
                  find_name(name, kLeadingColumns) ? name : "", Unit::text,
                  [cells, column](const OperatorResultRow& row) { return parse_cell(cells->at(row.index, column)); });
    }
    const auto bound = [](double OperatorPrediction::* member) {
        return [member](const OperatorResultRow& row) {
            return row.prediction.time_us ? Value(row.prediction.*member) : Value();
        };
    };
    return table
        .add("predicted_us", "Predicted", Unit::time_us,
             [](const OperatorResultRow& row) { return row.prediction.time_us; })
        .add("low_us", "Low", Unit::time_us, bound(&OperatorPrediction::low_us))
        .add("high_us", "High", Unit::time_us, bound(&OperatorPrediction::high_us))
        .add("note", "", Unit::text, [](const OperatorResultRow& row) { return row.prediction.note; })
        .add("", "Details", Unit::text,
             [columns, cells](const OperatorResultRow& row) { return format_operator_details(columns, *cells, row); })
        .build();
}

}  // namespace

Report make_operator_report(const std::string& path, const std::vector<CsvColumn>& columns,
                            const std::shared_ptr<const CellBuffer>& cells, std::vector<OperatorResultRow> rows) {
    Report report{.title = format_text("{} of {}", format_count(static_cast<double>(rows.size()), "operator"), path),
                  .subtitle = "Low and high bound the 90% interval."};
    const auto is_unsupported = [](const OperatorResultRow& row) { return !row.prediction.time_us; };
    if (const auto first = std::ranges::find_if(rows, is_unsupported); first != rows.end()) {
        report.notes.push_back(format_text("{} of {} rows have no prediction. The first: {}",
                                           std::ranges::count_if(rows, is_unsupported), rows.size(),
                                           first->prediction.note));
    }
    return report.add(make_operator_table(columns, cells, std::move(rows)));
}

}  // namespace layersim
