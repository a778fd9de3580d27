#include "sim/report/views/sweep_view.hpp"

#include <algorithm>
#include <bit>

#include "sim/report/views/prediction_view.hpp"
#include "sim/support/format.hpp"
#include "sim/support/utf8.hpp"

namespace layersim {
namespace {

using SharedSweepResult = std::shared_ptr<const SweepResult>;

constexpr std::size_t kMaxUnsampledSeriesSize = 16;  // The terminal samples a longer one at powers of two.
constexpr std::size_t kMaxUntruncatedRows = 100;
constexpr std::size_t kMaxCurves = 9;  // One for each color of the page.

std::string format_marks(const SweepRow& row) {
    if (!row.total) return row.total.error();
    if (!row.fits()) return "does not fit";
    std::vector<std::string_view> marks;
    if (row.is_best) marks.emplace_back("BEST");
    if (row.is_knee) marks.emplace_back("knee");
    if (row.on_pareto_front) marks.emplace_back("Pareto");
    if (!row.within_limits) marks.emplace_back("over limit");
    return join_strings(marks);
}

bool is_numeric_axis(const SweepAxis& axis) {
    return std::ranges::all_of(axis.values,
                               [](const std::string& value) { return parse_cell(value).number().has_value(); });
}

void add_axis_columns(TableBuilder<SweepRow>& table, const SharedSweepResult& result) {
    const auto& axes = result->grid.axes();
    for (std::size_t axis = 0; axis < axes.size(); ++axis) {
        const ScenarioKey* key = find_scenario_key(axes[axis].key);
        const bool is_count = key != nullptr && key->kind == ScenarioKey::Kind::count;
        const Unit unit = !is_numeric_axis(axes[axis]) ? Unit::text : is_count ? Unit::count : Unit::number;
        table.add(axes[axis].column, axes[axis].key, unit,
                  [result, axis](const SweepRow& row) { return parse_cell(result->grid.get_value(row.index, axis)); });
    }
}

Table make_scenario_table(const SharedSweepResult& result, bool generates) {
    const auto get_total = [](auto member) {
        return [member](const SweepRow& row) { return row.total ? Value(std::invoke(member, *row.total)) : Value(); };
    };
    const auto get_generation = [](double GenerationTotals::* member) {
        return [member](const SweepRow& row) {
            return row.total && row.total->generation ? Value(*row.total->generation.*member) : Value();
        };
    };
    TableBuilder table("", "Scenarios", std::shared_ptr<const std::vector<SweepRow>>(result, &result->rows));
    add_axis_columns(table, result);
    table.add("time_us", "Wall time", Unit::time_us, get_total(&Totals::time_us))
        .add("time_low_us", "", Unit::time_us, get_total(&Totals::time_low_us))
        .add("time_high_us", "", Unit::time_us, get_total(&Totals::time_high_us))
        .add("gpu_time_us", generates ? "" : "Kernel time", Unit::time_us, get_total(&Totals::gpu_time_us))
        .mark_optional()
        .add("samples_per_s", generates ? "" : "Samples/s", Unit::number, get_total(&Totals::samples_per_s))
        .show_bar();
    if (generates) {
        table.add("first_token_us", "TTFT", Unit::time_us, get_generation(&GenerationTotals::first_token_us))
            .add("token_us", "TPOT", Unit::time_us, get_generation(&GenerationTotals::token_us))
            .add("tokens_per_s", "Tokens/s", Unit::number, get_generation(&GenerationTotals::tokens_per_s))
            .show_bar();
    }
    return table.add("peak_memory_bytes", "Memory", Unit::bytes, get_total(&Totals::peak_memory_bytes))
        .add(generates ? "cost_per_million_tokens" : "cost_per_million_samples", "Cost/million", Unit::number,
             &SweepRow::cost)
        .add("fits", "", Unit::text, get_total(&Totals::fits))
        .add("within_limits", "", Unit::text, &SweepRow::within_limits)
        .add("knee", "", Unit::text, &SweepRow::is_knee)
        .add("front", "", Unit::text, &SweepRow::on_pareto_front)
        .add("best", "", Unit::text, &SweepRow::is_best)
        .add("note", "", Unit::text, [](const SweepRow& row) { return row.total.error_or(""); })
        .add("", "Marks", Unit::text, format_marks)
        .build();
}

/// Of a long series: its ends, its powers of two, its marks, and the last row within memory and within the limits.
/// Of a series that cannot run at all: one row.
std::vector<std::size_t> select_shown_rows(const SweepResult& result) {
    const std::size_t length = result.grid.series_size();
    const bool is_long = length > kMaxUnsampledSeriesSize && result.grid.axes().back().is_numeric;
    std::vector<std::size_t> selected;
    for (const SweepRow& row : result.rows) {
        const std::size_t position = row.index % length;
        const bool is_last = position + 1 == length;
        const SweepRow& next = result.rows[is_last ? row.index : row.index + 1];
        const bool is_edge = row.fits() != next.fits() || row.within_limits != next.within_limits;
        const bool is_notable = row.is_best || row.is_knee || is_edge || is_last || std::has_single_bit(position + 1);
        const bool repeats_error = result.grid.sweeps_batch() && position > 0 && !row.total &&
                                   row.total.error() == result.rows[row.index - 1].total.error_or("");
        if ((!is_long || is_notable) && !repeats_error) selected.push_back(row.index);
    }
    return selected;
}

/// The rows that fit, of the series with the highest throughput, downsampled for a curve.
std::vector<std::size_t> select_plotted_rows(const SweepResult& result) {
    constexpr std::size_t kMaxCurvePoints = 256;
    const std::size_t length = result.grid.series_size();
    std::vector<std::pair<double, std::size_t>> series;
    for (const SweepRow& row : result.rows) {
        if (row.index % length == 0) series.emplace_back(0, row.index);
        if (row.fits()) series.back().first = std::max(series.back().first, compute_throughput(*row.total));
    }
    std::ranges::stable_sort(series, std::greater{}, &std::pair<double, std::size_t>::first);
    series.resize(std::min(series.size(), kMaxCurves));
    std::vector<std::size_t> selected;
    for (const auto& [best, first] : series) {
        for (std::size_t position = 0; position < length; position += 1 + position / kMaxCurvePoints * 2) {
            if (result.rows[first + position].fits()) selected.push_back(first + position);
        }
    }
    return selected;
}

void add_sweep_charts(Report& report, const SharedSweepResult& result, Table all, const std::string& rate_key) {
    const SweepGrid& grid = result->grid;
    if (grid.axes().empty()) return;
    const std::size_t axes = grid.axes().size();
    const SweepAxis& last = grid.axes().back();
    all.columns.push_back({"series", "Series", Unit::text,
                           [result, axes](std::size_t row) { return result->grid.format_label(row, axes - 1); }});
    all.columns.push_back(
        {"label", "Scenario", Unit::text, [result](std::size_t row) { return result->grid.format_label(row); }});
    all.columns.push_back({"pareto", "Pareto front", Unit::text, [result](std::size_t row) {
                               return result->rows[row].on_pareto_front ? "Pareto-optimal" : "dominated";
                           }});
    const Table plotted = all.select_subset(select_plotted_rows(*result));
    const std::string heading_suffix =
        grid.size() / grid.series_size() > kMaxCurves ? format_text(" (the best {} series)", kMaxCurves) : "";
    const bool is_curve = is_numeric_axis(last);
    for (const auto& [heading, key] : {std::pair<std::string, std::string>{"Throughput", rate_key},
                                       {"Latency", "time_us"},
                                       {"Memory", "peak_memory_bytes"}}) {
        report.add(Chart{is_curve ? Chart::Kind::lines : Chart::Kind::bars,
                         heading + heading_suffix,
                         plotted,
                         is_curve ? last.column : "label",
                         {key},
                         axes > 1 ? "series" : "",
                         "label"});
    }
    report.add(Chart{Chart::Kind::scatter,
                     "Throughput against latency" + heading_suffix,
                     plotted,
                     "time_us",
                     {rate_key},
                     "pareto",
                     "label"});
}

/// " within 10 ms TTFT and 5 ms TPOT"
std::string format_limits(const LatencyLimits& limits) {
    std::string text;
    for (const auto& [limit_us, metric] :
         {std::pair(limits.total_us, ""), {limits.ttft_us, " TTFT"}, {limits.tpot_us, " TPOT"}}) {
        if (!limit_us) continue;
        text +=
            format_text("{}{}{}", text.empty() ? " within " : " and ", format_value(*limit_us, Unit::time_us), metric);
    }
    return text;
}

Paragraphs describe_sweep(const SweepResult& result, const SweepRow* best) {
    static constexpr auto kHeadings =
        std::to_array<std::string_view>({"Highest throughput", "Lowest latency", "Lowest cost", "Lowest memory use"});
    Paragraphs text{std::string(kHeadings.at(static_cast<std::size_t>(result.criteria.objective))) +
                    format_limits(result.criteria.limits)};
    if (best == nullptr) {
        const auto time_us = [](const SweepRow& row) {
            return row.fits() ? row.total->time_us : std::numeric_limits<double>::infinity();
        };
        const SweepRow& fastest = *std::ranges::min_element(result.rows, {}, time_us);
        text.lines = {!fastest.fits() ? "No scenario fits in memory."
                                      : format_text("No scenario qualifies. The fastest takes {}:",
                                                    format_value(time_us(fastest), Unit::time_us))};
        if (fastest.fits()) text.commands = {format_predict_command(result.grid.make_scenario(fastest.index))};
        return text;
    }
    const Totals& total = *best->total;
    if (!result.grid.axes().empty()) text.lines.push_back(result.grid.format_label(best->index));
    text.lines.push_back(
        format_text("{} {} at {} ({} to {}), in {} of memory", format_value(compute_throughput(total), Unit::number),
                    get_throughput_unit(total), format_value(total.time_us, Unit::time_us),
                    format_value(total.time_low_us, Unit::time_us), format_value(total.time_high_us, Unit::time_us),
                    format_value(total.peak_memory_bytes, Unit::bytes)));
    if (best->cost) text.lines.back() += format_text("; cost {} per million", format_value(best->cost, Unit::number));
    text.commands = {format_predict_command(result.grid.make_scenario(best->index))};
    return text;
}

Paragraphs make_sweep_legend(const SweepResult& result, std::size_t rows_shown) {
    Paragraphs text;
    if (result.grid.sweeps_batch()) {
        text.lines.push_back(format_text("knee: the smallest batch with {:.0f}% of the peak throughput of its series.",
                                         100 * kKneeThroughputFraction));
    }
    text.lines.emplace_back("Pareto: no other scenario has both lower latency and higher throughput.");
    if (rows_shown < result.rows.size()) {
        text.lines.push_back(format_text("The table has {} of the {}; --format csv gives them all.", rows_shown,
                                         format_count(static_cast<double>(result.rows.size()), "scenario")));
    }
    return text;
}

FieldGroup make_best_scenario_fields(const Table& all, const SweepRow* best, const SweepGrid& grid) {
    if (best == nullptr) return {.fields = {{.key = "best"}}};
    FieldGroup group{.key = "best"};
    for (const Column& column : all.columns) {
        group.fields.push_back({.key = column.key, .value = column.cell(best->index)});
    }
    group.fields.push_back({.key = "command", .value = format_predict_command(grid.make_scenario(best->index))});
    return group;
}

}  // namespace

Report make_sweep_report(const SharedSweepResult& result) {
    const auto& rows = result->rows;
    const SweepRow* best = rows[result->reference_index].is_best ? &rows[result->reference_index] : nullptr;
    const Scenario scenario = result->grid.make_scenario(result->reference_index);
    const Prediction& prediction = result->reference;
    const bool generates = prediction.total.generation.has_value();

    const Table all = make_scenario_table(result, generates);
    Table shown = all.select_subset(select_shown_rows(*result));
    shown.show_all_rows = shown.row_count <= kMaxUntruncatedRows;
    shown.rank_by = generates ? "tokens_per_s" : "samples_per_s";
    Report report{.title = "Sweep of " + format_count(static_cast<double>(rows.size()), "scenario"),
                  .subtitle = format_text("{}: {} · {}", best != nullptr ? "The best" : "The first",
                                          format_title(prediction.setup), format_subtitle(prediction, scenario)),
                  .notes = prediction.notes};
    const auto has_cost = [](const SweepRow& row) { return row.cost.has_value(); };
    const auto lacks_cost = [](const SweepRow& row) { return row.total && !row.cost; };
    if ((result->criteria.objective == SweepObjective::cost || std::ranges::any_of(rows, has_cost)) &&
        std::ranges::any_of(rows, lacks_cost)) {
        report.notes.emplace_back("Some scenarios have no cost, because --price does not name their --gpu.");
    }
    report.add(describe_sweep(*result, best)).add(make_best_scenario_fields(all, best, result->grid));
    add_sweep_charts(report, result, all, shown.rank_by);
    return report.add(shown).add(make_sweep_legend(*result, shown.row_count)).add(strip_labels(all, "scenarios"));
}

}  // namespace layersim
