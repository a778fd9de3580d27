#include <algorithm>
#include <array>
#include <unordered_map>
#include <vector>

#include "calibration/profiles/busy_timeline.hpp"
#include "calibration/profiles/cells.hpp"
#include "calibration/profiles/tables.hpp"
#include "sim/support/units.hpp"

namespace layersim {
namespace {

std::optional<std::size_t> find_kernel_name_column(CsvReader::Columns columns) {
    return find_any_column(columns, {"name", "operation"});
}

bool is_nsys_header(CsvReader::Columns columns) {
    const auto has = [&](std::string_view name) { return CsvReader::find(columns, name).has_value(); };
    return find_kernel_name_column(columns) &&
           ((has("total_time") && has("instances")) ||
            (has("start") && has("duration") && find_any_column(columns, {"corrid", "corr_id", "strm"})));
}

/// The oldest versions give no unit, and mean nanoseconds.
CsvReader::TimeColumn find_kernel_time_column(const CsvReader& csv, std::size_t index) {
    const std::string& unit = csv.columns()[index].unit;
    return {index, unit.empty() ? kUsPerNs : parse_time_unit_us(unit).value_or(0)};
}

bool is_statistics_column(const CsvColumn& column) {
    static constexpr auto kNames = std::to_array<std::string_view>(
        {"time", "total_time", "instances", "avg", "average", "med", "min", "max", "stddev", "start", "duration"});
    return std::ranges::contains(kNames, column.name);
}

/// The wall and idle times of a GPU trace. A summary has no start times, and so no `activities`.
void set_wall_time(std::vector<TimeSpan> activities, Profile& profile) {
    if (activities.empty()) return;
    const double start_us = std::ranges::min(activities, {}, &TimeSpan::start_us).start_us;
    const TimeSpan wall{start_us, std::ranges::max(activities, {}, &TimeSpan::end_us).end_us() - start_us};
    profile.wall_us = wall.duration_us;
    profile.idle_us = BusyTimeline(std::move(activities)).compute_idle_us(wall);
}

}  // namespace

std::optional<Profile> read_nsight_systems(std::string_view text, const std::string& path) {
    auto csv = CsvReader::open(text, path, is_nsys_header);
    if (!csv) return std::nullopt;
    const std::size_t name_index = find_kernel_name_column(csv->columns()).value_or(0);
    const auto time =
        find_kernel_time_column(*csv, find_any_column(csv->columns(), {"total_time", "duration"}).value_or(0));
    const auto instances = csv->column("instances");
    const auto start = csv->column("start");
    const auto device = csv->column("device");

    Profile profile{.format = ProfileFormat::nsight_systems,
                    .uncalibratable_reason =
                        "Nsight Systems lists kernels without tensor shapes; record a trace with torch.profiler "
                        "and record_shapes=True, or a profile with trtexec --exportProfile --exportLayerInfo"};
    std::unordered_map<std::string, std::size_t> kernel_indices;
    std::vector<TimeSpan> activities;
    LocalizedAmounts amounts(*csv, is_statistics_column);
    const auto read_time_us = [&](const CsvReader::TimeColumn& column) {
        const auto amount = amounts.parse(csv->cell(column.index), /*is_integer=*/column.us_per_unit == kUsPerNs);
        return amount && column.us_per_unit > 0 ? *amount * column.us_per_unit : read_time_cell_us(*csv, column);
    };
    // A next report, which `nsys stats` prints after a line of its own, is not read.
    while (csv->next() && !csv->cell(0).starts_with("Processing") && !csv->cell(0).starts_with("Running")) {
        const double time_us = read_time_us(time);
        const std::string name(csv->cell(name_index));
        if (name.empty()) csv->fail("the row names no kernel; if the file is truncated, copy it again");
        const auto [entry, is_new] = kernel_indices.try_emplace(name, profile.kernels.size());
        if (is_new) {
            profile.kernels.push_back(
                {.name = name, .launches = 0, .is_transfer = to_lower(name).starts_with("[cuda mem")});
        }
        MeasuredKernel& kernel = profile.kernels[entry->second];
        accumulate_optional(kernel.time_us, time_us);
        const auto grouped_count = instances ? amounts.parse(csv->cell(*instances), /*is_integer=*/true) : std::nullopt;
        kernel.launches += grouped_count ? *grouped_count : read_amount_cell(*csv, instances).value_or(1);
        if (device && profile.gpu.empty()) profile.gpu = csv->cell(*device).substr(0, csv->cell(*device).rfind(" ("));
        if (start) activities.push_back({read_time_us(find_kernel_time_column(*csv, *start)), time_us});
    }
    set_wall_time(std::move(activities), profile);
    return profile;
}

}  // namespace layersim
