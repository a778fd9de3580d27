#include "sim/report/views/analyze_view.hpp"

#include <algorithm>

#include "sim/support/files.hpp"
#include "sim/support/format.hpp"

namespace layersim {
namespace {

using Breakdowns = std::shared_ptr<const std::vector<TimeBreakdown>>;

Value get_measured_bound(const TimeBreakdown& breakdown) {
    return breakdown.memory_bound ? Value(*breakdown.memory_bound ? "memory" : "math") : Value();
}
std::optional<double> get_measured_intensity(const TimeBreakdown& breakdown) {
    return breakdown.counters.arithmetic_intensity();
}

/// Caffe's and a plain table's times are those of whatever device ran the layers.
std::string_view get_time_label(const Profile& profile) {
    return profile.format == ProfileFormat::caffe || profile.format == ProfileFormat::layer_times ? "Time" : "GPU time";
}

/// A field without a value keeps its key, and is not shown.
FieldGroup hide_empty_fields(FieldGroup group) {
    for (Field& field : group.fields) {
        if (std::holds_alternative<std::monostate>(field.value.content())) field.label.clear();
    }
    return group;
}

void add_profile_time_fields(const Profile& profile, const ProfileAnalysis& analysis, FieldGroup& group) {
    const TimeBreakdown& total = analysis.total;
    // A trace's operators nest and run on several threads, so their host times have no meaningful sum.
    const std::optional<double> host_us = profile.format == ProfileFormat::pytorch ? std::nullopt : total.host_us;
    const std::optional<double> step_us = profile.wall_us ? profile.wall_us : host_us;
    std::string gpu_time_remark;

    if (total.gpu_us && step_us >= total.gpu_us && step_us > 0) {
        gpu_time_remark = format_value(total.gpu_us.value_or(0) / step_us.value_or(1), Unit::percent) +
                          (profile.wall_us ? " of the wall time" : " of the layer durations");
    }
    const bool has_timer_cost = profile.format == ProfileFormat::trtexec && profile.wall_us;
    group.fields = {
        {"gpu_time_us", std::string(get_time_label(profile)), Unit::time_us, total.gpu_us,
         has_timer_cost ? "with the cost of timing each layer" : gpu_time_remark},
        {"time_us", "Wall time", Unit::time_us, profile.wall_us},
        {"host_time_us", "Layer durations", Unit::time_us, host_us, "by the host's clock, in a run of their own"},
        {"transfer_time_us", "Copies and fills", Unit::time_us, analysis.transfer_us},
        {"idle_time_us", "GPU idle", Unit::time_us, profile.idle_us, "waiting for the host"},
        {"launches", "Kernel launches", Unit::count, total.count},
        {"steps", profile.steps > 1 ? "Steps averaged" : "", Unit::count, profile.steps},
    };
}

void add_profile_counter_fields(const TimeBreakdown& total, const std::optional<Roofline>& roofline,
                                FieldGroup& group) {
    const Counters& counters = total.counters;
    std::string ridge_remark;
    std::string roofline_remark;
    if (roofline && counters.arithmetic_intensity()) {
        const double attainable_flops_per_second = std::min(
            roofline->flops_per_second, counters.arithmetic_intensity().value_or(0) * roofline->bytes_per_second);
        ridge_remark = format_text("FLOP/byte; the ridge point of the {} is {:.3g}", roofline->gpu,
                                   roofline->compute_ridge_point());
        roofline_remark =
            format_value(total.flops_per_second().value_or(0) / attainable_flops_per_second, Unit::percent) +
            " of the roofline";
    }
    group.fields.insert(
        group.fields.end(),
        {{"flops", "Executed", Unit::flops, counters.flops},
         {"dram_bytes", "DRAM traffic", Unit::bytes, counters.dram_bytes},
         {"dram_read_bytes", "", Unit::bytes, counters.dram_read_bytes},
         {"dram_write_bytes", "", Unit::bytes, counters.dram_write_bytes},
         {"occupancy", "Occupancy", Unit::percent, counters.occupancy, "weighted by time"},
         {"intensity", "Arithmetic intensity", Unit::number, counters.arithmetic_intensity(), ridge_remark},
         {"flops_per_second", "Throughput", Unit::flops_per_second, total.flops_per_second(), roofline_remark},
         {"memory_bound", "", Unit::text, total.memory_bound},
         {"", "Bound by", Unit::category, get_measured_bound(total)}});
}

Table build_breakdown_table(TableBuilder<TimeBreakdown>& table, const Profile& profile) {
    const auto counter = [](std::optional<double> Counters::* field) {
        return [field](const TimeBreakdown& breakdown) { return breakdown.counters.*field; };
    };
    return table.add("gpu_time_us", get_time_label(profile), Unit::time_us, &TimeBreakdown::gpu_us)
        .add("host_time_us", "Host time", Unit::time_us, &TimeBreakdown::host_us)
        .add("share", "Share", Unit::percent, &TimeBreakdown::time_fraction)
        .show_bar()
        .rank_rows()
        .add("flops", "FLOPs", Unit::flops, counter(&Counters::flops))
        .mark_optional()
        .add("dram_bytes", "DRAM", Unit::bytes, counter(&Counters::dram_bytes))
        .mark_optional()
        .add("dram_read_bytes", "", Unit::bytes, counter(&Counters::dram_read_bytes))
        .add("dram_write_bytes", "", Unit::bytes, counter(&Counters::dram_write_bytes))
        .add("occupancy", "Occupancy", Unit::percent, counter(&Counters::occupancy))
        .mark_optional()
        .add("intensity", "FLOP/B", Unit::number, get_measured_intensity)
        .add("flops_per_second", "", Unit::flops_per_second, &TimeBreakdown::flops_per_second)
        .add("memory_bound", "", Unit::text, &TimeBreakdown::memory_bound)
        .add("", "Bound", Unit::category, get_measured_bound)
        .build();
}

void add_breakdown_tables(Report& report, const Profile& profile, const Breakdowns& types, const Breakdowns& layers,
                          const Breakdowns& kernels) {
    TableBuilder by_type("by_type", "By type", types);
    by_type.add("type", "Type", Unit::text, &TimeBreakdown::name)
        .add("layers", "Layers", Unit::count, &TimeBreakdown::count);
    TableBuilder by_layer("layers", "By layer", layers);
    by_layer.add("name", "Layer", Unit::text, &TimeBreakdown::name)
        .add("type", profile.format == ProfileFormat::pytorch ? "" : "Type", Unit::text, &TimeBreakdown::type)
        .add("pass", std::ranges::any_of(*layers, &TimeBreakdown::backward) ? "Pass" : "", Unit::text,
             [](const TimeBreakdown& layer) { return layer.backward ? "backward" : "forward"; })
        .add("input_shape", "Input", Unit::text,
             [](const TimeBreakdown& layer) { return layer.input_shape.empty() ? Value() : Value(layer.input_shape); })
        .mark_optional()
        .add("launches", "Launches", Unit::count, &TimeBreakdown::count)
        .mark_optional();
    TableBuilder by_kernel("kernels", "By kernel", kernels);
    by_kernel.add("name", "", Unit::text, &TimeBreakdown::name)
        .add("", "Kernel", Unit::text, [](const TimeBreakdown& kernel) { return shorten_kernel_name(kernel.name); })
        .add("launches", "Launches", Unit::count, &TimeBreakdown::count);
    (layers->empty() ? by_kernel : by_layer).mark_csv();
    report.add(build_breakdown_table(by_type, profile))
        .add(build_breakdown_table(by_layer, profile))
        .add(build_breakdown_table(by_kernel, profile));
}

Table make_breakdown_chart_data(const Breakdowns& breakdowns) {
    return TableBuilder("", "", breakdowns)
        .add("name", "Name", Unit::text,
             [](const TimeBreakdown& breakdown) { return shorten_kernel_name(breakdown.name); })
        .add("time", "Time", Unit::time_us, &TimeBreakdown::time_us)
        .add("intensity", "Arithmetic intensity (FLOP/byte)", Unit::number, get_measured_intensity)
        .add("rate", "Throughput", Unit::flops_per_second, &TimeBreakdown::flops_per_second)
        .add("bound", "Bound by", Unit::category, get_measured_bound)
        .build();
}

Chart make_profile_roofline_chart(std::vector<TimeBreakdown> points, TimeBreakdown total, const Roofline& roofline) {
    std::erase_if(points, [](const TimeBreakdown& point) {
        return !point.counters.arithmetic_intensity() || !point.flops_per_second();
    });
    total.name = "Whole model";
    points.push_back(std::move(total));
    Table data = make_breakdown_chart_data(std::make_shared<const std::vector<TimeBreakdown>>(std::move(points)));
    Column& bound = data.columns.back();
    bound.cell = [cell = bound.cell, last = data.row_count - 1](std::size_t row) {
        return row == last ? Value("whole model") : cell(row);
    };
    return {.kind = Chart::Kind::scatter,
            .heading = "Roofline",
            .data = std::move(data),
            .x = "intensity",
            .y = {"rate"},
            .color_by = "bound",
            .name_by = "name",
            .reference_lines = {{roofline.gpu, roofline.bytes_per_second, roofline.flops_per_second}}};
}

}  // namespace

Report make_analyze_report(const Profile& profile, ProfileAnalysis analysis, const std::optional<Roofline>& roofline,
                           std::vector<std::string> notes) {
    Report report{.title = "Analysis of " + get_file_name(profile.path),
                  .subtitle = std::string(get_name(profile.format)) + (profile.gpu.empty() ? "" : " · " + profile.gpu),
                  .notes = std::move(notes)};
    if (!analysis.total.gpu_us) {
        report.notes.push_back(profile.format == ProfileFormat::pytorch
                                   ? format_text("Only the host's times are shown: {}.",
                                                 profile.uncalibratable_reason.value_or("the trace has no kernels"))
                                   : "The file has no kernel times.");
    }

    report.add(FieldGroup{.fields = {{"format", "", Unit::text, get_name(profile.format)},
                                     {"gpu", "", Unit::text, profile.gpu.empty() ? Value() : Value(profile.gpu)},
                                     {"measured_us", "", Unit::time_us, analysis.total.time_us()}}});
    FieldGroup total{.key = "total"};
    add_profile_time_fields(profile, analysis, total);
    add_profile_counter_fields(analysis.total, roofline, total);
    report.add(hide_empty_fields(std::move(total)));

    const auto make_shared_breakdowns = [](std::vector<TimeBreakdown>& breakdowns) {
        return std::make_shared<const std::vector<TimeBreakdown>>(std::move(breakdowns));
    };
    const Breakdowns types = make_shared_breakdowns(analysis.types);
    const Breakdowns layers = make_shared_breakdowns(analysis.layers);
    const Breakdowns kernels = make_shared_breakdowns(analysis.kernels);
    const Breakdowns chart_rows = layers->empty() ? kernels : layers;
    report.add(Chart{.heading = layers->empty() ? "Time by kernel" : "Time by layer",
                     .data = make_breakdown_chart_data(chart_rows),
                     .x = "name",
                     .y = {"time"},
                     .x_label = layers->empty() ? "Kernels, longest first" : "Layers in order"});
    if (roofline) report.add(make_profile_roofline_chart(*chart_rows, analysis.total, *roofline));
    add_breakdown_tables(report, profile, types, layers, kernels);
    return report;
}

}  // namespace layersim
