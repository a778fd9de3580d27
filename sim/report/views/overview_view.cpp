#include "sim/report/views/overview_view.hpp"

#include <algorithm>
#include <map>

#include "sim/report/views/prediction_view.hpp"
#include "sim/support/format.hpp"
#include "sim/support/units.hpp"

namespace layersim {
namespace {

using Row = LayerPrediction;
using SharedPrediction = std::shared_ptr<const Prediction>;

/// The sums over the layers of one type, limiter or pass.
struct LayerGroup {
    std::string_view name;
    double layers = 0;
    double time_us = 0;
    double time_fraction = 0;
    double flops = 0;
    double dram_bytes = 0;
    double memory_bound_layers = 0;
};

/// The slowest first. Layers that launch nothing are left out.
std::vector<LayerGroup> group_layers(const Prediction& prediction, std::string_view (*get_group_name)(const Row&)) {
    std::map<std::string_view, LayerGroup> by_name;
    for (const Row& row : prediction.layers) {
        if (row.kernels.empty()) continue;
        LayerGroup& group = by_name[get_group_name(row)];
        group.name = get_group_name(row);
        group.layers += row.count;
        group.time_us += compute_row_time_us(row);
        group.time_fraction = group.time_us / prediction.total.gpu_time_us;
        group.flops += row.count * row.flops;
        group.dram_bytes += row.count * (row.dram_read_bytes + row.dram_write_bytes);
        group.memory_bound_layers += row.memory_bound ? row.count : 0;
    }
    std::vector<LayerGroup> groups;
    groups.reserve(by_name.size());
    for (const auto& [name, group] : by_name) groups.push_back(group);
    std::ranges::stable_sort(groups, std::greater{}, &LayerGroup::time_us);
    return groups;
}

TableBuilder<LayerGroup>& add_time_columns(TableBuilder<LayerGroup>& table) {
    return table.add("layers", "Layers", Unit::count, &LayerGroup::layers)
        .add("gpu_time_us", "Time", Unit::time_us, &LayerGroup::time_us)
        .add("share", "Share", Unit::percent, &LayerGroup::time_fraction)
        .show_bar()
        .rank_rows();
}

std::string_view describe_limiter(const LayerGroup& group) {
    static constexpr auto kDescriptions = std::to_array<std::string_view>(
        {"the arithmetic units are saturated", "DRAM bandwidth is saturated", "L2 bandwidth is saturated",
         "too little parallelism to hide instruction and load latency", "the fixed cost of a kernel dominates"});
    return kDescriptions.at(static_cast<std::size_t>(parse_enum<Limiter>("limiter", group.name)));
}

Table make_limiter_table(const Prediction& prediction) {
    TableBuilder table("limiters", "Kernel time by limiter",
                       group_layers(prediction, [](const Row& row) { return get_name(row.limiter); }));
    return add_time_columns(table.add("limiter", "Limiter", Unit::category, &LayerGroup::name))
        .add("", "Meaning", Unit::text, describe_limiter)
        .build();
}

Table make_group_table(std::string key, const std::string& column, const std::string& label,
                       std::vector<LayerGroup> groups) {
    TableBuilder table(std::move(key), "Kernel time by " + column, std::move(groups));
    return add_time_columns(table.add(column, label, Unit::text, &LayerGroup::name))
        .add("flops", "FLOPs", Unit::flops, &LayerGroup::flops)
        .mark_optional()
        .add("dram_bytes", "DRAM traffic", Unit::bytes, &LayerGroup::dram_bytes)
        .mark_optional()
        .add("memory_bound_layers", "Memory-bound", Unit::count, &LayerGroup::memory_bound_layers)
        .mark_optional()
        .build();
}

Table make_layer_chart_data(const SharedPrediction& prediction) {
    const auto name = [](const Row& row) {
        return format_text("{}{}", row.name, row.pass_name() == "forward" ? "" : format_text(" ({})", row.pass_name()));
    };
    return TableBuilder("", "", share_layers(prediction))
        .add("name", "Layers, in execution order", Unit::text, name)
        .add("time", "Kernel time", Unit::time_us,
             [](const Row& row) { return row.kernels.empty() ? Value() : compute_row_time_us(row); })
        .rank_rows()
        .add("limiter", "Limiter", Unit::category, [](const Row& row) { return get_name(row.limiter); })
        .add("intensity", "Arithmetic intensity (FLOP/byte)", Unit::number,
             [](const Row& row) { return row.flops / row.tensor_bytes; })
        .add("rate", "Achieved", Unit::flops_per_second,
             [](const Row& row) { return row.flops / row.gpu_time_us * kUsPerSecond; })
        .add("start", "Time into the step", Unit::time_us, &Row::start_us)
        .add("memory", "Live memory", Unit::bytes, [](const Row& row) { return row.memory.total(); })
        .build();
}

void add_overview_charts(Report& report, const SharedPrediction& prediction, const Table& types) {
    using Kind = Chart::Kind;
    const Table layers = make_layer_chart_data(prediction);
    const Gpu& gpu = prediction->setup.device->gpu;
    const Chart::ReferenceLine roof{"DRAM and compute roof", gpu.dram_bytes_per_us() * kUsPerSecond,
                                    get_peak_flops_per_us(gpu, prediction->setup.dtype.type) * kUsPerSecond};
    report.add(Chart{Kind::columns, "Time by layer", layers, "name", {"time"}, "limiter"});
    report.add(Chart{Kind::scatter, "Roofline", layers, "intensity", {"rate"}, "limiter", "name", "", "", {roof}});
    report.add(Chart{Kind::bars, "Time by type", types, "type", {"gpu_time_us"}});
    report.add(Chart{Kind::area, "Memory over the step", layers, "start", {"memory"}, "", "name"});
}

/// For the display formats: the rows that launch a kernel or are fused into one.
Table drop_view_rows(const Table& layers, const std::vector<Row>& rows) {
    std::vector<std::size_t> indices;
    for (std::size_t index = 0; index < rows.size(); ++index) {
        if (!rows[index].kernels.empty() || rows[index].fused_into) indices.push_back(index);
    }
    Table shown = layers.select_subset(std::move(indices));
    if (shown.row_count < rows.size()) shown.heading += ", without views";
    shown.key.clear();
    shown.is_csv = false;
    return shown;
}

}  // namespace

Report make_overview(const std::shared_ptr<const Prediction>& prediction) {
    Report report{.title = format_title(prediction->setup)};
    const Table types =
        make_group_table("types", "type", "Type", group_layers(*prediction, [](const Row& row) { return row.type; }));
    report.add(make_setup_fields(prediction->setup)).add(make_total_fields(*prediction));
    add_overview_charts(report, prediction, types);
    report.add(make_limiter_table(*prediction)).add(types);
    if (auto passes = group_layers(*prediction, [](const Row& row) { return row.pass_name(); }); passes.size() > 1) {
        report.add(make_group_table("passes", "pass", "Pass", std::move(passes)));
    }
    report.add(TableBuilder("estimated", "Operators without a model, timed by their bytes", prediction->estimated)
                   .add("operator", "Operator", Unit::text, &EstimatedOperator::name)
                   .add("layers", "Layers", Unit::count, &EstimatedOperator::layers)
                   .add("share", "Share", Unit::percent, &EstimatedOperator::time_fraction)
                   .build());
    const Table layers = make_layer_table(prediction);
    return report.add(drop_view_rows(layers, prediction->layers)).add(strip_labels(layers, layers.key));
}

}  // namespace layersim
