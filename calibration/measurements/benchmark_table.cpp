#include "calibration/measurements/benchmark_table.hpp"

#include <algorithm>

#include "calibration/profiles/cells.hpp"
#include "sim/support/format.hpp"
#include "sim/support/names.hpp"

namespace layersim {
namespace {

constexpr auto kTimeColumnStems = std::to_array<std::string_view>({"time", "step_time", "latency", "duration"});
/// Not "none", which is a value of --optimizer.
constexpr auto kAbsentCells = std::to_array<std::string_view>({"", "-", "n/a", "na", "#n/a", "nan", "null"});
/// What `sim predict --ops` adds to a table.
constexpr auto kPredictionColumns = std::to_array<std::string_view>({"predicted_us", "low_us", "high_us"});
constexpr std::size_t kMaxListedColumns = 12;

std::optional<CsvReader::TimeColumn> find_measured_time_column(const CsvReader& csv) {
    for (const std::string_view stem : kTimeColumnStems) {
        // Without a unit in the header, each cell must have one.
        const auto index = csv.column(stem);
        if (index && !parse_time_unit_us(csv.columns()[*index].unit)) return CsvReader::TimeColumn{*index, 0};
        if (const auto column = csv.find_time_column(stem)) return column;
    }
    return std::nullopt;
}

/// Whether the cell turns on a feature, as `amp=True` and `use_tf32=1` do.
bool is_enabled_switch(std::string_view column, std::string_view cell) {
    static constexpr auto kTrueCells = std::to_array<std::string_view>({"1", "true", "yes", "on"});
    static constexpr auto kFeatures = std::to_array<std::string_view>(
        {"amp",       "autocast",   "half",          "fp16",  "bf16",  "tf32",   "fp8",   "int8",
         "quantized", "compile",    "compiled",      "jit",   "graph", "graphs", "train", "training",
         "backward",  "checkpoint", "checkpointing", "fused", "flash", "nhwc"});
    const auto is_feature = [](std::string_view word) { return std::ranges::contains(kFeatures, word); };
    return find_name(cell, kTrueCells) && std::ranges::any_of(split_string(column, "_"), is_feature);
}

/// Whether ignoring this cell would probably predict other work than was measured.
bool is_significant_cell(std::string_view column, std::string_view cell) {
    if (contains_any(column, {"time", "latency", "per_s", "memory", "bytes"})) return false;
    if (is_enabled_switch(column, cell)) return true;
    static constexpr auto kFalseCells = std::to_array<std::string_view>({"0", "false", "no", "off", "none"});
    const bool is_identity = find_name(cell, kFalseCells) || (cell == "1" && !contains_any(column, {"pad", "trans"}));
    return !is_identity &&
           contains_any(column, {"batch",      "dtype",    "precision",   "stride",     "pad",    "dilat",
                                 "group",      "channel",  "kernel_size", "trans",      "head",   "seq",
                                 "layout",     "parallel", "gpus",        "accum",      "shape",  "resolution",
                                 "image_size", "img_size", "input_size",  "world_size", "quantiz"});
}

}  // namespace

BenchmarkTable::BenchmarkTable(CsvReader csv, std::span<const ColumnAliases> aliases)
    : csv_(std::move(csv)), time_column_(find_measured_time_column(csv_)) {
    for (const CsvColumn& column : csv_.columns()) {
        if (!column.name.empty()) indices_[column.name] = *csv_.column(column.name);
        states_.push_back({.is_annotation = column.name.starts_with("note") ||
                                            std::ranges::contains(kPredictionColumns, column.name)});
    }
    if (time_column_) states_[time_column_->index].is_annotation = true;
    for (const auto& [name, spellings] : aliases) {
        for (const std::string_view alias : split_string(spellings, " ")) {
            if (const auto index = csv_.column(alias)) indices_.emplace(name, *index);
        }
    }
}

bool BenchmarkTable::next() {
    for (ColumnState& state : states_) state.is_read = false;
    return csv_.next();
}

bool BenchmarkTable::is_always_specified(std::string_view name) const {
    const auto found = indices_.find(name);
    return found != indices_.end() && !states_[found->second].has_absent_cell;
}

std::optional<std::size_t> BenchmarkTable::find_cell(std::string_view name) const {
    const auto found = indices_.find(name);
    if (found == indices_.end() || find_name(csv_.cell(found->second), kAbsentCells)) return std::nullopt;
    return found->second;
}

std::optional<std::size_t> BenchmarkTable::read_cell_index(std::string_view name) {
    const auto index = find_cell(name);
    if (index) states_[*index].is_read = true;
    return index;
}

std::string_view BenchmarkTable::read_text(std::string_view name) {
    const auto index = read_cell_index(name);
    return index ? csv_.cell(*index) : std::string_view();
}

std::optional<double> BenchmarkTable::read_number(std::string_view name) {
    return read_cell_index(name).and_then([this](std::size_t index) { return csv_.number(index); });
}

double BenchmarkTable::read_time_us() const {
    if (!time_column_) {
        throw InputError("{}: the table has no measured times; add a time_us or time_ms column", csv_.path());
    }
    const bool is_absent = find_name(csv_.cell(time_column_->index), kAbsentCells).has_value();
    const double time_us = is_absent ? 0 : read_time_cell_us(csv_, *time_column_);
    if (time_us <= 0) csv_.fail("the time must be a positive number; correct the row or remove it");
    return time_us;
}

void BenchmarkTable::check_unread_cells() {
    const auto cells = csv_.cells();
    const auto is_filled = [](const std::string& cell) { return !cell.empty(); };
    if (std::ranges::any_of(cells.subspan(std::min(cells.size(), states_.size())), is_filled)) {
        throw InputError("the row has more cells than the header; quote numbers that hold a comma");
    }
    for (std::size_t index = 0; index < states_.size(); ++index) {
        ColumnState& state = states_[index];
        if (state.is_read || state.is_annotation) continue;
        if (find_name(csv_.cell(index), kAbsentCells)) {
            state.has_absent_cell = true;
            continue;
        }
        const CsvColumn& column = csv_.columns()[index];
        if (is_significant_cell(column.name, csv_.cell(index))) {
            throw InputError(
                "{0} is '{1}', but this row has no such parameter, or has it in another column; use a documented "
                "column name, or rename the column to note_{0} to ignore it",
                make_excerpt(column.name), make_excerpt(csv_.cell(index)));
        }
        state.has_unread_cell = true;
    }
}

std::optional<std::string> BenchmarkTable::describe_unread_columns() const {
    std::vector<std::string> names;
    for (std::size_t index = 0; index < states_.size(); ++index) {
        if (!states_[index].has_unread_cell) continue;
        const std::string& name = csv_.columns()[index].raw_name;
        names.push_back(name.empty() ? format_text("column {}", index + 1) : make_excerpt(name));
    }
    if (names.empty()) return std::nullopt;
    if (names.size() > kMaxListedColumns) {
        names[kMaxListedColumns] = format_text("and {} more", names.size() - kMaxListedColumns);
        names.resize(kMaxListedColumns + 1);
    }
    return format_text("Values in these columns do not affect the prediction: {}.",
                       join_strings(make_name_views(names)));
}

void BenchmarkTable::fail(const InputError& error) const {
    if (std::string_view(error.what()).starts_with(csv_.path() + ":")) throw InputError("{}", error.what());
    csv_.fail(error.what());
}

}  // namespace layersim
