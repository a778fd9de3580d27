#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <memory>
#include <string>
#include <vector>

#include "calibration/measurements/operator_table.hpp"
#include "sim/report/report.hpp"

namespace layersim {

/// Rows of text in one buffer, as a string for each cell would take eight times the memory.
class CellBuffer {
public:
    CellBuffer(std::size_t columns, std::size_t expected_row_count, std::size_t max_bytes) : columns_(columns) {
        text_.reserve(max_bytes);
        ends_.reserve(std::min(expected_row_count * columns, max_bytes) + 1);
    }

    void add(std::string_view cell) { ends_.push_back(static_cast<std::uint32_t>(text_.append(cell).size())); }

    [[nodiscard]] std::string_view at(std::size_t row, std::size_t column) const {
        const std::size_t index = row * columns_ + column;
        return std::string_view(text_).substr(ends_[index], ends_[index + 1] - ends_[index]);
    }

private:
    static_assert(kMaxOperatorTableBytes <= std::numeric_limits<std::uint32_t>::max());

    std::size_t columns_;
    std::string text_;
    std::vector<std::uint32_t> ends_{0};
};

struct OperatorResultRow {
    std::size_t index = 0;
    OperatorPrediction prediction;
};

/// The input's columns and cells, with each row's prediction appended.
Report make_operator_report(const std::string& path, const std::vector<CsvColumn>& columns,
                            const std::shared_ptr<const CellBuffer>& cells, std::vector<OperatorResultRow> rows);

}  // namespace layersim
