#pragma once

#include "calibration/measurements/benchmark_table.hpp"
#include "models/operator.hpp"

namespace layersim {

/// The spellings of PyTorch, ONNX, cuDNN and common benchmark scripts.
std::span<const ColumnAliases> get_operator_column_aliases();

/// The operator of the table's current row. Throws an InputError that names the invalid cell.
Operator read_operator(BenchmarkTable& table, DataType default_type, Layout default_layout);

}  // namespace layersim
