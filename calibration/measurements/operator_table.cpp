#include "calibration/measurements/operator_table.hpp"

#include "calibration/measurements/intervals.hpp"
#include "calibration/measurements/measured_device.hpp"
#include "calibration/measurements/operator_row.hpp"
#include "hardware/gpu_file.hpp"
#include "sim/support/error.hpp"

namespace layersim {
namespace {

/// A column of measured clocks can give every row a device of its own.
constexpr std::size_t kMaxCachedSetups = 4096;

/// Columns that override a key of the row's GPU.
constexpr auto kGpuKeyColumns = std::to_array<std::pair<std::string_view, std::string_view>>(
    {{"clock_mhz", "boost_mhz"}, {"gpus_per_node", "gpus_per_node"}, {"network_gbit_per_s", "network_gbit_per_s"}});

std::optional<CsvReader> open_operator_table(std::string_view text, const std::string& path) {
    return CsvReader::open(text, path,
                           [](CsvReader::Columns columns) { return CsvReader::find(columns, "op").has_value(); });
}

CsvReader require_operator_table(std::string_view text, const std::string& path) {
    if (auto csv = open_operator_table(text, path)) return std::move(*csv);
    throw InputError(
        "{}: found no header with an 'op' column; save the table as UTF-8 text with a header such as "
        "gpu,op,m,n,k",
        path);
}

/// Single synchronized cuDNN calls are too brief a load to take a GPU off its base clock: the public tables of such
/// calls reach 95% of the base clock's peak and never pass it. A `clock_mhz` cell overrides this.
bool runs_at_base_clock(const Gpu& gpu, const SoftwareStack& framework, Timing timing) {
    return timing == Timing::call && framework.name == "cudnn" && gpu.base_mhz > 0;
}

}  // namespace

bool is_operator_table(std::string_view text) { return open_operator_table(text, "").has_value(); }

OperatorTable::OperatorTable(std::string_view text, const std::string& path, OperatorDefaults defaults,
                             const Calibration* calibration)
    : table_(require_operator_table(text, path), get_operator_column_aliases()),
      defaults_(std::move(defaults)),
      calibration_(calibration) {}

OperatorTable::Setup OperatorTable::make_setup(Timing timing) {
    const std::string_view gpu_name = table_.read_text("gpu");
    if (gpu_name.empty() && defaults_.gpu.empty()) throw InputError("the row names no GPU; add a gpu column or --gpu");
    const bool is_default = gpu_name.empty() || (!defaults_.gpu.empty() && load_gpu(defaults_.gpu).id == gpu_name);
    Gpu gpu = load_gpu(is_default ? defaults_.gpu : std::string(gpu_name));

    std::string_view framework = table_.has_value("framework") ? table_.read_text("framework") : defaults_.framework;
    const SoftwareStack* calibrated_software = nullptr;
    if (framework.empty()) {
        framework = "pytorch";
        if (calibration_ != nullptr) calibrated_software = find_calibrated_software(*calibration_, gpu, framework);
    }
    const SoftwareStack& software =
        calibrated_software != nullptr ? *calibrated_software : find_software_stack(framework, gpu);
    if (const auto support = check_gpu_support(software, gpu); !support) throw InputError("{}", support.error());

    if (runs_at_base_clock(gpu, software, timing) && !table_.has_value("clock_mhz")) {
        override_gpu_key(gpu, "boost_mhz", gpu.base_mhz, false);
    }
    for (const auto& [column, key] : kGpuKeyColumns) {
        if (const auto value = table_.read_number(column)) override_gpu_key(gpu, key, *value, false);
    }
    Setup setup{std::make_shared<const Gpu>(gpu), make_benchmark_device(gpu, software, calibration_)};
    if (calibration_ != nullptr) {
        calibration_notes_.insert(describe_applied_scopes(*calibration_, setup.device, calibrated_software != nullptr));
    }
    return setup;
}

const OperatorTable::Setup& OperatorTable::resolve_setup(Timing timing) {
    std::string key =
        format_text("{}\n{}\n{}", table_.read_text("gpu"), table_.read_text("framework"), get_name(timing));
    for (const auto& [column, gpu_key] : kGpuKeyColumns) key.append("\n").append(table_.read_text(column));
    if (const auto found = setups_.find(key); found != setups_.end()) return found->second;
    // Finding the nearest name is slow, and a wrong name tends to fill its whole column.
    if (const auto found = setup_errors_.find(key); found != setup_errors_.end()) throw InputError("{}", found->second);
    try {
        if (setups_.size() == kMaxCachedSetups) setups_.clear();
        return setups_.emplace(key, make_setup(timing)).first->second;
    } catch (const InputError& error) {
        setup_errors_[key] = error.what();
        throw;
    }
}

std::pair<Sample, const Device*> OperatorTable::read_row() {
    const Operator op = read_operator(table_, defaults_.type, defaults_.layout);
    const Timing timing =
        table_.has_value("timing") ? parse_enum<Timing>("timing", table_.read_text("timing")) : Timing::kernel;
    const auto& [gpu, device] = resolve_setup(timing);
    table_.check_unread_cells();
    require_type(*gpu, op.type);
    return {make_operator_sample(op, gpu, *device.software, timing, 0), &device};
}

Sample OperatorTable::read_measured_sample() {
    const double measured_us = table_.read_time_us();
    try {
        auto [sample, device] = read_row();
        predict_sample_us(sample, *device);  // Rejects an algorithm that does not apply, while the line is known.
        sample.measured_us = measured_us;
        return std::move(sample);
    } catch (const InputError& error) {
        table_.fail(error);
    }
}

OperatorPrediction OperatorTable::predict() {
    try {
        const auto [sample, device] = read_row();
        const double time_us = predict_sample_us(sample, *device);
        const PredictionInterval interval =
            compute_prediction_interval({sample.workload, sample.timing, sample.type, time_us}, *device);
        return {time_us, time_us * interval.low, time_us * interval.high,
                describe_interval_widening(interval).value_or("")};
    } catch (const InputError& error) {
        return {.note = error.what()};
    }
}

}  // namespace layersim
