#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>

#include "calibration/coefficients/calibration.hpp"
#include "calibration/measurements/benchmark_table.hpp"
#include "calibration/measurements/sample.hpp"

namespace layersim {

constexpr std::size_t kMaxOperatorTableBytes = std::size_t{512} << 20U;

/// What a row takes where its own cell is empty.
struct OperatorDefaults {
    std::string gpu;        ///< An id, an alias or a file. Rows that name this GPU's id get this file too.
    std::string framework;  ///< Empty for PyTorch, or for what a calibration of the row's GPU selects.
    DataType type = DataType::fp32;
    Layout layout = Layout::nchw;
};

bool is_operator_table(std::string_view text);

struct OperatorPrediction {
    std::optional<double> time_us;  ///< Nothing where the row cannot be predicted; `note` then says why.
    double low_us = 0;
    double high_us = 0;
    std::string note;
};

/// A table of single operators, read row by row. The text must outlive it.
class OperatorTable {
public:
    OperatorTable(std::string_view text, const std::string& path, OperatorDefaults defaults,
                  const Calibration* calibration = nullptr);

    bool next() { return table_.next(); }
    /// The header, and the current row as it was written.
    [[nodiscard]] const CsvReader& csv() const { return table_.csv(); }
    [[nodiscard]] const BenchmarkTable& table() const { return table_; }
    /// Which parts of the calibration applied to the rows so far.
    [[nodiscard]] const std::set<std::string>& calibration_notes() const { return calibration_notes_; }

    /// The current row with its measured time. Throws an InputError that names its line.
    Sample read_measured_sample();
    OperatorPrediction predict();

private:
    struct Setup {
        std::shared_ptr<const Gpu> gpu;
        Device device;
    };

    Setup make_setup(Timing timing);
    const Setup& resolve_setup(Timing timing);
    std::pair<Sample, const Device*> read_row();

    BenchmarkTable table_;
    OperatorDefaults defaults_;
    const Calibration* calibration_;
    std::set<std::string> calibration_notes_;
    std::map<std::string, Setup> setups_;
    std::map<std::string, std::string> setup_errors_;
};

}  // namespace layersim
