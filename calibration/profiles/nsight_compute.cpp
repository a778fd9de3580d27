#include <algorithm>
#include <map>

#include "calibration/profiles/cells.hpp"
#include "calibration/profiles/tables.hpp"
#include "sim/support/format.hpp"
#include "sim/support/units.hpp"

namespace layersim {
namespace {

enum class Metric : std::uint8_t { duration, cycles, clock, bytes, read_bytes, write_bytes, bandwidth, occupancy };

/// Each metric has a label on the details page and a raw name.
constexpr auto kMetrics = std::to_array<std::pair<std::string_view, Metric>>({
    {"duration", Metric::duration},
    {"gpu__time_duration.sum", Metric::duration},
    {"elapsed cycles", Metric::cycles},
    {"sm__cycles_elapsed.avg", Metric::cycles},
    {"sm frequency", Metric::clock},
    {"sm__cycles_elapsed.avg.per_second", Metric::clock},
    {"dram__bytes.sum", Metric::bytes},
    {"dram__bytes_read.sum", Metric::read_bytes},
    {"dram__bytes_write.sum", Metric::write_bytes},
    {"memory throughput", Metric::bandwidth},
    {"dram__bytes.sum.per_second", Metric::bandwidth},
    {"achieved occupancy", Metric::occupancy},
    {"sm__warps_active.avg.pct_of_peak_sustained_active", Metric::occupancy},
});

/// The factor from "usecond", "Mbyte", "Gbyte/s", "Ghz" or "cycle/nsecond" to microseconds, bytes and cycles.
double get_unit_scale(std::string_view unit) {
    if (const auto us = parse_time_unit_us(unit)) return *us;
    const std::size_t slash = unit.find('/');
    double scale = unit == "%" ? 0.01 : 1;
    if (slash != std::string_view::npos) scale /= parse_time_unit_us(unit.substr(slash + 1)).value_or(1);
    if (unit.ends_with("hz")) scale /= kUsPerSecond;
    constexpr std::string_view kPrefixes = "kmgt";
    const std::size_t prefix = unit.empty() ? std::string_view::npos : kPrefixes.find(unit.front());
    for (std::size_t power = 0; prefix != std::string_view::npos && power <= prefix; ++power) scale *= 1e3;
    return scale;
}

/// "ffma" for "smsp__sass_thread_inst_executed_op_ffma_pred_on.sum"; empty for all but floating-point arithmetic.
std::string_view parse_instruction_name(std::string_view metric) {
    constexpr std::string_view kPrefix = "thread_inst_executed_op_";
    constexpr std::string_view kSuffix = "_pred_on.sum";
    const std::size_t position = metric.find(kPrefix);
    if (position == std::string_view::npos || !metric.ends_with(kSuffix)) return {};
    const std::string_view instruction = metric.substr(position + kPrefix.size(), 4);
    const bool is_arithmetic =
        instruction.ends_with("add") || instruction.ends_with("mul") || instruction.ends_with("fma");
    return is_arithmetic ? instruction : "";
}

/// The long form has one column of values. In the raw form, every metric's name has a double underscore.
bool is_metric_column(const CsvColumn& column) { return column.name == "metric_value" || column.name.contains("__"); }

/// ncu prints no fraction of these units.
bool is_integer_unit(std::string_view unit) {
    return unit == "ns" || unit == "nsecond" || unit == "byte" || unit == "cycle" || unit == "inst";
}

/// The metrics of one launch.
class Launch {
public:
    explicit Launch(std::string_view name) : name_(name) {}

    /// Parses the cell only for a known metric, since others can hold text.
    void read(const CsvReader& csv, LocalizedAmounts& amounts, std::size_t column, std::string_view metric,
              std::string_view written_unit) {
        const auto* known = std::ranges::find(kMetrics, metric, &std::pair<std::string_view, Metric>::first);
        const std::string_view instruction = parse_instruction_name(metric);
        if ((known == kMetrics.end() && instruction.empty()) || is_same_name(csv.cell(column), "no data")) return;
        const std::string unit = to_lower(written_unit);
        const std::optional<double> value = amounts.parse(csv.cell(column), is_integer_unit(unit)).or_else([&] {
            return read_amount_cell(csv, column);
        });
        // "Memory Throughput" occurs twice: as a percentage of the peak, and in bytes per second.
        if (!value || (unit == "%" && known != kMetrics.end() && known->second == Metric::bandwidth)) return;
        if (known == kMetrics.end()) {
            flops_[std::string(instruction)] = *value * (instruction.ends_with("fma") ? 2 : 1);
            return;
        }
        if (known->second == Metric::duration && !parse_time_unit_us(unit)) {
            csv.fail(format_text("the duration's unit is '{}'; keep the units that ncu wrote", make_excerpt(unit)));
        }
        values_[known->second] = *value * get_unit_scale(unit);
    }

    [[nodiscard]] bool is_timed_by_cycles() const { return !(*this)[Metric::duration] && compute_time_us(); }

    [[nodiscard]] MeasuredKernel make_kernel() const {
        Counters counters{.dram_bytes = (*this)[Metric::bytes],
                          .dram_read_bytes = (*this)[Metric::read_bytes],
                          .dram_write_bytes = (*this)[Metric::write_bytes],
                          .occupancy = (*this)[Metric::occupancy]};
        for (const auto& [instruction, flops] : flops_) accumulate_optional(counters.flops, flops);
        if (!counters.dram_bytes && counters.dram_read_bytes && counters.dram_write_bytes) {
            counters.dram_bytes = *counters.dram_read_bytes + *counters.dram_write_bytes;
        }
        const auto duration_us = compute_time_us();
        if (const auto rate = (*this)[Metric::bandwidth]; !counters.dram_bytes && rate && duration_us) {
            counters.dram_bytes = *rate * *duration_us;
        }
        return {.name = name_, .time_us = duration_us, .counters = counters};
    }

private:
    std::optional<double> operator[](Metric metric) const {
        const auto found = values_.find(metric);
        return found == values_.end() ? std::nullopt : std::optional(found->second);
    }

    [[nodiscard]] std::optional<double> compute_time_us() const {
        const auto cycles = (*this)[Metric::cycles];
        const double cycles_per_us = (*this)[Metric::clock].value_or(0);
        if ((*this)[Metric::duration] || !cycles || cycles_per_us < 1) return (*this)[Metric::duration];
        return *cycles / cycles_per_us;
    }

    std::string name_;
    std::map<Metric, double> values_;
    std::map<std::string, double>
        flops_;  ///< By instruction, since ncu can count one for each SM and for each sub-partition.
};

constexpr std::string_view kDeviceName = "device__attribute_display_name";

std::vector<Launch> read_long_form(CsvReader& csv, std::string& gpu) {
    // A missing column has empty cells, even in a row that is longer than the header.
    const auto column = [&](std::string_view name) { return csv.column(name).value_or(std::string::npos); };
    const std::size_t id = column("id");
    const std::size_t name = column("kernel_name");
    const std::size_t metric_name = column("metric_name");
    const std::size_t unit = column("metric_unit");
    const std::size_t value = column("metric_value");
    LocalizedAmounts amounts(csv, is_metric_column);
    std::vector<Launch> launches;
    std::map<std::string, std::size_t, std::less<>> launch_indices;
    while (csv.next()) {
        if (csv.cell(name).empty()) continue;  // The program's own output.
        const auto [entry, is_new] = launch_indices.try_emplace(std::string(csv.cell(id)), launches.size());
        if (is_new) launches.emplace_back(csv.cell(name));
        const std::string metric = to_lower(csv.cell(metric_name));
        if (metric == kDeviceName) gpu = csv.cell(value);
        launches[entry->second].read(csv, amounts, value, metric, csv.cell(unit));
    }
    return launches;
}

std::vector<Launch> read_raw_form(CsvReader& csv, std::string& gpu) {
    const std::size_t name = csv.column("kernel_name").value_or(0);
    const auto device = csv.column(kDeviceName);
    std::vector<std::string> units(csv.columns().size());
    LocalizedAmounts amounts(csv, is_metric_column);
    std::vector<Launch> launches;
    while (csv.next()) {
        if (csv.cell(name).empty()) {
            for (std::size_t column = 0; launches.empty() && column < units.size(); ++column) {
                units[column] = csv.cell(column);
            }
            continue;
        }
        if (device) gpu = csv.cell(*device);
        Launch& launch = launches.emplace_back(csv.cell(name));
        for (std::size_t column = 0; column < std::min(units.size(), csv.cells().size()); ++column) {
            launch.read(csv, amounts, column, csv.columns()[column].name, units[column]);
        }
    }
    return launches;
}

}  // namespace

std::optional<Profile> read_nsight_compute(std::string_view text, const std::string& path) {
    auto csv = CsvReader::open(text, path, [](CsvReader::Columns columns) {
        return CsvReader::find(columns, "id") && CsvReader::find(columns, "kernel_name");
    });
    if (!csv) return std::nullopt;
    Profile profile{.format = ProfileFormat::nsight_compute,
                    .uncalibratable_reason =
                        "Nsight Compute lists kernels without tensor shapes; record a trace with torch.profiler "
                        "and record_shapes=True, or a profile with trtexec --exportProfile --exportLayerInfo"};
    const auto launches =
        csv->column("metric_name") ? read_long_form(*csv, profile.gpu) : read_raw_form(*csv, profile.gpu);
    for (const Launch& launch : launches) profile.kernels.push_back(launch.make_kernel());
    if (std::ranges::any_of(launches, &Launch::is_timed_by_cycles)) {
        profile.notes.emplace_back(
            "The file has no durations, so times are elapsed cycles over the SM clock. "
            "ncu --metrics gpu__time_duration.sum records them.");
    }
    if (std::ranges::any_of(profile.kernels, [](const MeasuredKernel& kernel) { return kernel.counters.flops > 0; })) {
        profile.notes.emplace_back("FLOPs are counted from add, multiply and FMA instructions, without tensor cores.");
    }
    return profile;
}

}  // namespace layersim
