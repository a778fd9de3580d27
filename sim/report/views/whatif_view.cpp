#include "sim/report/views/whatif_view.hpp"

#include <algorithm>
#include <map>
#include <tuple>

#include "sim/analysis/explore/layer_changes.hpp"
#include "sim/report/views/prediction_view.hpp"
#include "sim/support/format.hpp"

namespace layersim {
namespace {

constexpr std::size_t kMaxShownChanges = 5;       // Of the faster layers, and of the slower ones.
constexpr double kMinShownChangeFraction = 0.02;  // Of the largest change.

/// A table over rows that point into the variant's predictions, which it keeps alive.
template <class Row>
TableBuilder<Row> make_variant_table(const Variant& variant, std::string heading, std::vector<Row> rows) {
    const auto owner = std::make_shared<const std::pair<Variant, std::vector<Row>>>(variant, std::move(rows));
    return {"", std::move(heading), std::shared_ptr<const std::vector<Row>>(owner, &owner->second)};
}

std::string format_layers_heading(const Variant& variant, std::string_view subject) {
    return format_text("{}: {}{}", variant.change, subject,
                       is_per_sample_comparison(*variant.base, *variant.prediction) ? ", per sample" : "");
}

Table make_layer_change_table(const Variant& variant, std::vector<LayerChange> rows) {
    const auto format_limiters = [](const LayerChange& row) -> std::string {
        if (row.before_us == 0 || row.after_us == 0) {
            return row.before_us == 0 ? "added" : row.after != nullptr && row.after->fused_into ? "fused" : "removed";
        }
        const std::string_view before = get_name(row.before->limiter);
        const std::string_view after = get_name(row.after->limiter);
        return before == after ? std::string(after) : format_text("{} → {}", before, after);
    };
    const bool has_passes =
        std::ranges::any_of(rows, [](const LayerChange& row) { return row.layer().pass_name() != "forward"; });
    return make_variant_table(variant, format_layers_heading(variant, "the largest layer changes"), std::move(rows))
        .add("name", "Layer", Unit::text, [](const LayerChange& row) { return row.layer().name; })
        .add("type", "Type", Unit::text, [](const LayerChange& row) { return row.layer().type; })
        .mark_optional()
        .add("pass", has_passes ? "Pass" : "", Unit::text,
             [](const LayerChange& row) { return row.layer().pass_name(); })
        .add("before_us", "Before", Unit::time_us, &LayerChange::before_us)
        .add("after_us", "After", Unit::time_us, &LayerChange::after_us)
        .add("change_us", "Change", Unit::time_change_us, &LayerChange::change_us)
        .show_bar()
        .add("", "Limiter", Unit::text, format_limiters)
        .build();
}

/// The largest decrease in time first, and the largest increase last.
std::vector<LayerChange> sort_changed_layers(std::vector<LayerChange> changes) {
    std::erase_if(changes, [](const LayerChange& change) { return change.change_us() == 0; });
    std::ranges::stable_sort(changes, {}, &LayerChange::change_us);
    return changes;
}

std::vector<LayerChange> select_largest_changes(const std::vector<LayerChange>& sorted) {
    if (sorted.empty()) return {};
    const double min_change_us =
        kMinShownChangeFraction * std::max(-sorted.front().change_us(), sorted.back().change_us());
    std::vector<LayerChange> selected;
    for (std::size_t rank = 0; rank < sorted.size(); ++rank) {
        if (std::abs(sorted[rank].change_us()) < min_change_us) continue;
        if ((sorted[rank].change_us() < 0 ? rank : sorted.size() - 1 - rank) < kMaxShownChanges) {
            selected.push_back(sorted[rank]);
        }
    }
    return selected;
}

Table make_transition_table(const Variant& variant, std::vector<LayerTransition> transitions) {
    return make_variant_table(variant, "", std::move(transitions))
        .add("name", "", Unit::text, [](const LayerTransition& row) { return row.layer.layer().name; })
        .add("pass", "", Unit::text, [](const LayerTransition& row) { return row.layer.layer().pass_name(); })
        .add("what", "", Unit::text, &LayerTransition::attribute)
        .add("from", "", Unit::text, &LayerTransition::from)
        .add("to", "", Unit::text, &LayerTransition::to)
        .build();
}

Table make_transition_summary(const Variant& variant, const std::vector<LayerTransition>& transitions) {
    struct Kind {
        LayerTransition first;
        double layers = 0;
        double change_us = 0;
    };
    std::map<std::tuple<std::string_view, std::string_view, std::string_view>, Kind> by_kind;
    for (const LayerTransition& each : transitions) {
        Kind& kind = by_kind.try_emplace({each.attribute, each.from, each.to}, Kind{each}).first->second;
        kind.layers += each.layer.layer().count;
        kind.change_us += each.layer.change_us();
    }
    std::vector<Kind> kinds;
    kinds.reserve(by_kind.size());
    for (const auto& [key, kind] : by_kind) kinds.push_back(kind);
    return make_variant_table(variant, variant.change + ": layers whose algorithm, limiter or bound changed",
                              std::move(kinds))
        .add("", "Attribute", Unit::text, [](const Kind& row) { return row.first.attribute; })
        .add("", "From", Unit::text, [](const Kind& row) { return row.first.from; })
        .add("", "To", Unit::text, [](const Kind& row) { return row.first.to; })
        .add("", "Layers", Unit::count, &Kind::layers)
        .add("", "Change", Unit::time_change_us, &Kind::change_us)
        .add("", "Example", Unit::text, [](const Kind& row) { return row.first.layer.layer().name; })
        .build();
}

Table make_unsupported_algorithm_table(const Variant& variant) {
    using ReasonCount = std::pair<std::string_view, double>;
    std::map<std::string_view, double> layers_by_reason;
    for (const LayerPrediction& row : variant.prediction->layers) {
        if (row.unsupported_reason) layers_by_reason[*row.unsupported_reason] += row.count;
    }
    return make_variant_table(variant, variant.change + ": layers that do not support the requested algorithm",
                              std::vector<ReasonCount>(layers_by_reason.begin(), layers_by_reason.end()))
        .add("layers", "Layers", Unit::count, &ReasonCount::second)
        .add("reason", "Reason", Unit::text, &ReasonCount::first)
        .build();
}

std::string describe_total_change(const Variant& variant, bool has_layer_changes) {
    const Totals& before = variant.base->total;
    const Totals& after = variant.total();
    if (!has_layer_changes && after.time_us == before.time_us && after.peak_memory_bytes == before.peak_memory_bytes) {
        return "No difference.";
    }
    const auto format_change = [](double from, double to, Unit unit) {
        return format_text("{} → {}", format_value(from, unit), format_value(to, unit));
    };
    std::string text = format_text("Wall time {}; kernels {}; host {}; memory {}.",
                                   format_change(before.time_us, after.time_us, Unit::time_us),
                                   format_change(before.gpu_time_us, after.gpu_time_us, Unit::time_us),
                                   format_change(before.host_time_us, after.host_time_us, Unit::time_us),
                                   format_change(before.peak_memory_bytes, after.peak_memory_bytes, Unit::bytes));
    if (is_host_bound(after)) return text + " The step is host-bound, so faster kernels gain little.";
    return is_host_bound(before) ? text + " The step is no longer host-bound." : text;
}

void add_variant_charts(Report& report, const Variant& variant, const std::vector<LayerChange>& changes) {
    using TypeTimes = std::pair<std::string_view, LayerChange>;
    std::map<std::string_view, LayerChange> by_type;
    for (const LayerChange& change : changes) {
        if (change.before_us + change.after_us == 0) continue;
        by_type[change.layer().type].before_us += change.before_us;
        by_type[change.layer().type].after_us += change.after_us;
    }
    std::vector<TypeTimes> sums(by_type.begin(), by_type.end());
    std::ranges::stable_sort(sums, std::greater{},
                             [](const TypeTimes& row) { return row.second.before_us + row.second.after_us; });
    const Table types =
        make_variant_table(variant, "", std::move(sums))
            .add("type", "Type", Unit::text, &TypeTimes::first)
            .add("before_us", "Before", Unit::time_us, [](const TypeTimes& row) { return row.second.before_us; })
            .add("after_us", "After", Unit::time_us, [](const TypeTimes& row) { return row.second.after_us; })
            .build();
    report.add(Chart{.kind = Chart::Kind::bars,
                     .heading = format_layers_heading(variant, "time by type"),
                     .data = types,
                     .x = "type",
                     .y = {"before_us", "after_us"},
                     .y_label = "Kernel time"});
    report.add(Chart{.kind = Chart::Kind::scatter,
                     .heading = format_layers_heading(variant, "every layer"),
                     .data = make_layer_change_table(variant, changes),
                     .x = "before_us",
                     .y = {"after_us"},
                     .color_by = "type",
                     .name_by = "name",
                     .reference_lines = {{"no change"}}});
}

/// Adds the variant's sections to `report`, and returns its data.
Report add_variant(Report& report, const Variant& variant) {
    const auto changes = pair_layers(*variant.base, *variant.prediction);
    const auto changed_layers = sort_changed_layers(changes);
    const auto transitions = find_transitions(changes);
    report.add(Paragraphs{variant.change, {describe_total_change(variant, !changed_layers.empty())}});
    if (!changed_layers.empty()) add_variant_charts(report, variant, changes);
    report.add(make_layer_change_table(variant, select_largest_changes(changed_layers)))
        .add(make_transition_summary(variant, transitions))
        .add(make_unsupported_algorithm_table(variant));
    for (const std::string& note : variant.prediction->notes) {
        if (std::ranges::count(variant.base->notes, note) == 0) report.notes.push_back(variant.change + ": " + note);
    }

    Report data = make_prediction_data(variant.prediction);
    data.sections.insert(data.sections.begin(),
                         FieldGroup{.fields = {{.key = "change", .value = variant.change},
                                               {.key = "time_change", .value = variant.compute_time_change()},
                                               {.key = "speedup", .value = variant.compute_speedup()}}});
    data.add(strip_labels(make_layer_change_table(variant, changed_layers), "layer_changes"));
    data.add(strip_labels(make_transition_table(variant, transitions), "switches"));
    return data.add(strip_labels(make_unsupported_algorithm_table(variant), "kept_algorithms"));
}

Table make_variant_summary(std::vector<Variant> variants) {
    const bool generates =
        std::ranges::all_of(variants, [](const Variant& row) { return row.total().generation.has_value(); });
    const auto get_total = [](auto member) {
        return [member](const Variant& row) { return std::invoke(member, row.total()); };
    };
    const auto get_generation = [](double GenerationTotals::* member) {
        return [member](const Variant& row) {
            return row.total().generation ? Value(*row.total().generation.*member) : Value();
        };
    };
    TableBuilder table("", "", std::move(variants));
    table.add("change", "Change", Unit::text, &Variant::change)
        .add("time_us", "Wall time", Unit::time_us, get_total(&Totals::time_us))
        .add("time_change", "Time change", Unit::percent_change, &Variant::compute_time_change)
        .add("time_low_us", "", Unit::time_us, get_total(&Totals::time_low_us))
        .add("time_high_us", "", Unit::time_us, get_total(&Totals::time_high_us))
        .add("gpu_time_us", generates ? "" : "Kernel time", Unit::time_us, get_total(&Totals::gpu_time_us))
        .mark_optional();
    if (generates) {
        table.add("first_token_us", "TTFT", Unit::time_us, get_generation(&GenerationTotals::first_token_us))
            .mark_optional()
            .add("token_us", "TPOT", Unit::time_us, get_generation(&GenerationTotals::token_us))
            .mark_optional()
            .add("tokens_per_s", "Tokens/s", Unit::number, get_generation(&GenerationTotals::tokens_per_s));
    }
    return table.add("samples_per_s", generates ? "" : "Samples/s", Unit::number, get_total(&Totals::samples_per_s))
        .add("speedup", "Throughput", Unit::factor, &Variant::compute_speedup)
        .show_bar()
        .add("peak_memory_bytes", "Memory", Unit::bytes, get_total(&Totals::peak_memory_bytes))
        .add("fits", "Fits", Unit::text, get_total(&Totals::fits))
        .mark_csv()
        .build();
}

}  // namespace

Report make_whatif_report(const Scenario& base, const std::vector<Variant>& variants) {
    const auto& base_prediction = variants.front().prediction;
    Report report{"What if: " + format_title(base_prediction->setup),
                  format_subtitle(*base_prediction, base),
                  {},
                  base_prediction->notes};
    Table summary = make_variant_summary(variants);
    summary.show_all_rows = true;
    report.add(summary);
    report.add(
        Chart{.kind = Chart::Kind::bars, .heading = "Wall time", .data = summary, .x = "change", .y = {"time_us"}});
    report.add(Chart{.kind = Chart::Kind::bars,
                     .heading = "Throughput relative to the base",
                     .data = summary,
                     .x = "change",
                     .y = {"speedup"}});
    Nested variant_data{.key = "variants"};
    for (const Variant& variant : std::span(variants).subspan(1)) {
        variant_data.reports.push_back(add_variant(report, variant));
    }
    report.add(Nested{.key = "base", .reports = {make_prediction_data(base_prediction)}, .is_list = false});
    return report.add(std::move(variant_data));
}

}  // namespace layersim
