#include "sim/report/views/explain_view.hpp"

#include <algorithm>
#include <set>

#include "models/selection.hpp"
#include "sim/report/views/kernel_view.hpp"
#include "sim/report/views/prediction_view.hpp"
#include "sim/support/error.hpp"
#include "sim/support/units.hpp"
#include "sim/support/utf8.hpp"

namespace layersim {
namespace {

using Row = LayerPrediction;

std::string_view resolve_layer_name(const Prediction& prediction, const std::string& name) {
    std::set<std::string_view> seen;
    std::vector<std::string_view> names;
    for (const Row& row : prediction.layers) {
        if (row.name == name) return row.name;
        if (seen.insert(row.name).second) names.emplace_back(row.name);
    }
    std::vector<std::string_view> matches;
    const AlgorithmRule pattern{.pattern = name};
    std::ranges::copy_if(names, std::back_inserter(matches),
                         [&](std::string_view each) { return pattern.matches(each); });
    if (matches.empty()) throw InputError("{}", format_unknown_name("layer", name, names));
    if (matches.size() == 1) return matches.front();
    throw InputError("'{}' matches {} layer names, such as '{}' and '{}'; name one of them", make_excerpt(name),
                     matches.size(), make_excerpt(matches[0]), make_excerpt(matches[1]));
}

std::string describe_kernel_limit(const TimedKernel& slowest, const Gpu& gpu) {
    const auto& [kernel, time] = slowest;
    switch (time.limiter()) {
        case Limiter::compute:
            return format_text("executes {} in {} on {} SMs", format_value(kernel.flops, Unit::flops),
                               format_count(kernel.blocks, "block"), gpu.sm_count);
        case Limiter::dram:
            return format_text("moves {} through DRAM, whose peak is {}",
                               format_value(kernel.dram.bytes(), Unit::bytes),
                               format_value(gpu.dram_bytes_per_us() * kUsPerSecond, Unit::bytes_per_second));
        case Limiter::l2:
            return format_text("moves {} through the L2 cache", format_value(kernel.l2_bytes, Unit::bytes));
        case Limiter::latency:
            if (time.waves > 1) {
                return format_text("runs in {}, each bound by load latency and address arithmetic",
                                   format_count(time.waves, "wave"));
            }
            return format_text("{} on {} SMs cannot hide the latency of {}", format_count(kernel.blocks, "block"),
                               gpu.sm_count, format_count(std::ceil(kernel.serial_steps), "serial step"));
        case Limiter::launch: break;
    }
    return format_text("{} of {} is the fixed cost of a kernel", format_value(time.fixed_us, Unit::time_us),
                       format_value(time.time_us, Unit::time_us));
}

std::string describe_layer_limit(const Row& row, const Gpu& gpu) {
    const auto get_limited_time_us = [&](const TimedKernel& each) {
        return each.time.limiter() == row.limiter ? each.kernel.launches * each.time.time_us : 0;
    };
    const TimedKernel& slowest = *std::ranges::max_element(row.kernels, {}, get_limited_time_us);
    return format_text("{}: {}", slowest.kernel.name, describe_kernel_limit(slowest, gpu));
}

FieldGroup make_layer_fields(const Prediction& prediction, const Row& row) {
    FieldGroup group{.heading = format_text("{}, {}{}", row.type, row.pass_name(),
                                            row.phase == Phase::decode ? " (sum over all decode steps)" : "")};
    const auto add = [&](const char* label, Unit unit, Value value, std::string remark = "") {
        group.fields.push_back({"", label, unit, std::move(value), std::move(remark)});
    };
    add("Shapes", Unit::text, format_text("{} → {}", to_string(row.input_shape), to_string(row.output_shape)));
    if (row.kernels.empty()) {
        add("Kernels", Unit::text, "none",
            row.fused_into ? "fused into " + prediction.layers[*row.fused_into].name : "the layer moves no data");
        return group;
    }
    const Gpu& gpu = prediction.setup.device->gpu;
    const DataType type = row.calls.empty() ? prediction.setup.dtype.type : row.calls[row.main_call_index].op.type;
    add("Kernel time", Unit::time_us, row.gpu_time_us,
        format_text("{}{} of all kernel time; the host takes {} to launch it",
                    row.count > 1 ? format_text("{} such layers take ", row.count) : "",
                    format_value(compute_row_time_us(row) / prediction.total.gpu_time_us, Unit::percent),
                    format_value(row.host_time_us, Unit::time_us)));
    add("Limiter", Unit::category, get_name(row.limiter), describe_layer_limit(row, gpu));
    add("FLOPs", Unit::flops, row.flops,
        format_text("the kernels execute {}", format_value(row.executed_flops, Unit::flops)));
    add("Tensors", Unit::bytes, row.tensor_bytes,
        format_text("after the L2, {} is read from DRAM and {} written", format_value(row.dram_read_bytes, Unit::bytes),
                    format_value(row.dram_write_bytes, Unit::bytes)));
    add("FLOP/byte", Unit::number, row.flops / row.tensor_bytes,
        format_text("arithmetic intensity {} the ridge point of {}, so {}", row.memory_bound ? "below" : "above",
                    format_value(compute_ridge_flops_per_byte(gpu, type), Unit::number),
                    row.memory_bound ? "memory-bound" : "compute-bound"));
    if (row.unsupported_reason) add("Forced algorithm", Unit::text, "not used", std::string(*row.unsupported_reason));
    return group;
}

struct Alternative {
    std::string_view pass;
    std::string_view algorithm;
    std::optional<double> time_us{};
    std::optional<double> time_ratio{};
    std::optional<double> workspace_bytes{};
    bool chosen = false;
    std::optional<std::string_view> unsupported_reason{};
};

std::vector<Alternative> list_alternatives(const Row& row, const Device& device) {
    if (row.calls.empty()) return {};
    const std::vector<Plan> plans = list_plans_by_algorithm(row.calls[row.main_call_index].op, device);
    const auto chosen =
        std::ranges::find(plans, row.algorithm, [](const Plan& plan) { return plan.selection.algorithm; });
    std::vector<Alternative> rows;
    for (const Plan& plan : plans) {
        Alternative& each = rows.emplace_back(Alternative{.pass = row.pass_name(),
                                                          .algorithm = plan.selection.algorithm,
                                                          .unsupported_reason = plan.unsupported_reason});
        if (plan.unsupported_reason) continue;
        each.time_us = plan.time_us;
        each.workspace_bytes = plan.workspace_bytes;
        each.chosen = plan.selection.algorithm == row.algorithm;
        if (chosen != plans.end()) each.time_ratio = plan.time_us / chosen->time_us;
    }
    return rows;
}

Table make_alternative_table(std::vector<Alternative> rows) {
    const auto verdict = [](const Alternative& row) {
        if (row.chosen || row.unsupported_reason)
            return row.chosen ? std::string_view("chosen") : *row.unsupported_reason;
        return std::string_view(row.time_ratio && *row.time_ratio < 1 ? "faster, but not selected" : "slower");
    };
    return TableBuilder("", "Algorithms", std::move(rows))
        .add("pass", "", Unit::text, &Alternative::pass)
        .add("algorithm", "Algorithm", Unit::text, &Alternative::algorithm)
        .add("time_us", "Time", Unit::time_us, &Alternative::time_us)
        .show_bar()
        .add("against_chosen", "Ratio to chosen", Unit::factor, &Alternative::time_ratio)
        .add("workspace_bytes", "Workspace", Unit::bytes, &Alternative::workspace_bytes)
        .add("chosen", "", Unit::text, &Alternative::chosen)
        .add("verdict", "Verdict", Unit::text, verdict)
        .build();
}

}  // namespace

Report explain_layer(const std::shared_ptr<const Prediction>& prediction, const std::string& name) {
    const Setup& setup = prediction->setup;
    const std::string_view full_name = resolve_layer_name(*prediction, name);
    Report report{.title = format_text("{} of {}", full_name, format_title(setup))};
    std::vector<std::size_t> explained;
    std::vector<Alternative> all_alternatives;
    for (std::size_t index = 0; index < prediction->layers.size(); ++index) {
        const Row& row = prediction->layers[index];
        if (row.name != full_name) continue;
        explained.push_back(index);
        report.add(make_layer_fields(*prediction, row));
        report.add(make_launch_table(row.kernels, "Kernels"));
        report.add(
            make_bounds_table(row.kernels, "One launch takes its fixed cost plus a smooth maximum of four bounds"));
        auto rows = list_alternatives(row, *setup.device);
        all_alternatives.insert(all_alternatives.end(), rows.begin(), rows.end());
        if (rows.size() > 1) report.add(make_alternative_table(std::move(rows)));
    }
    report.add(make_setup_fields(setup)).add(strip_labels(make_total_fields(*prediction)));
    report.add(strip_labels(make_layer_table(prediction).select_subset(std::move(explained)), "layers"));
    return report.add(strip_labels(make_alternative_table(std::move(all_alternatives)), "alternatives"));
}

}  // namespace layersim
