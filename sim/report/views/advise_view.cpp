#include "sim/report/views/advise_view.hpp"

#include <algorithm>

#include "sim/report/views/prediction_view.hpp"
#include "sim/scenario/settings.hpp"
#include "sim/support/format.hpp"

namespace layersim {
namespace {

/// Shows only the totals that an optimization can change.
FieldGroup make_advice_total_fields(const Prediction& prediction) {
    FieldGroup totals = make_total_fields(prediction);
    for (Field& field : totals.fields) {
        if (field.key == "flops" || field.key == "parameters") field.label.clear();
    }
    return totals;
}

Table make_single_change_table(const Advice& advice) {
    const auto get_total = [](auto member) {
        return [member](const Combination& row) { return std::invoke(member, row.total); };
    };
    const auto compute_speedup = [base_us = advice.base.total.time_us](const Combination& row) {
        return base_us / row.total.time_us;
    };
    const bool all_fit = std::ranges::all_of(advice.single_changes, get_total(&Totals::fits));
    return TableBuilder("changes", "Each change alone", advice.single_changes)
        .add("change", "Change", Unit::text, &Combination::format_change)
        .add("time_us", "Wall time", Unit::time_us, get_total(&Totals::time_us))
        .add("speedup", "Speedup", Unit::factor, compute_speedup)
        .add("gpu_time_us", "Kernels", Unit::time_us, get_total(&Totals::gpu_time_us))
        .add("peak_memory_bytes", "Memory", Unit::bytes, get_total(&Totals::peak_memory_bytes))
        .mark_optional()
        .add("fits", all_fit ? "" : "Fits", Unit::text, get_total(&Totals::fits))
        .add("changes_numerics", "", Unit::text, &Combination::changes_numerics)
        .add("", "Numerics", Unit::text, [](const Combination& row) { return row.changes_numerics() ? "change" : ""; })
        .add("meaning", "Description", Unit::text,
             [](const Combination& row) { return row.optimizations.front().description; })
        .build();
}

FieldGroup make_combination_fields(std::string key, const Combination& combination, const Advice& advice) {
    const Totals& total = combination.total;
    return {.key = std::move(key),
            .fields = {{.key = "change", .value = combination.format_change()},
                       {.key = "time_us", .value = total.time_us},
                       {.key = "speedup", .value = advice.base.total.time_us / total.time_us},
                       {.key = "peak_memory_bytes", .value = total.peak_memory_bytes},
                       {.key = "fits", .value = total.fits()},
                       {.key = "changes_numerics", .value = combination.changes_numerics()},
                       {.key = "command", .value = format_predict_command(combination.apply_to(advice.scenario))}}};
}

Paragraphs describe_combination(std::string heading, const Combination& combination, const Advice& advice) {
    if (combination.optimizations.empty()) return {std::move(heading), {"None of these changes gives a speedup."}};
    const Totals& total = combination.total;
    const double base_us = advice.base.total.time_us;
    return {
        std::move(heading),
        {format_text("{} instead of {}: {} as fast, in {} of memory{}.{}", format_value(total.time_us, Unit::time_us),
                     format_value(base_us, Unit::time_us), format_value(base_us / total.time_us, Unit::factor),
                     format_value(total.peak_memory_bytes, Unit::bytes), total.fits() ? "" : ", which does not fit",
                     combination.changes_numerics() ? " It changes the numerics, so check the accuracy." : "")},
        {format_predict_command(combination.apply_to(advice.scenario))}};
}

}  // namespace

Report make_advice_report(const Advice& advice) {
    const Prediction& base = advice.base;
    Report report{"Advice: " + format_title(base.setup), format_subtitle(base, advice.scenario), {}, base.notes};
    for (const auto& [change, error] : advice.failures) {
        report.notes.push_back(format_text("{} does not apply: {}", change, error));
    }
    const Table single_changes = make_single_change_table(advice);
    report.add(make_setup_fields(base.setup)).add(make_advice_total_fields(base));
    report.add(Chart{.kind = Chart::Kind::bars,
                     .heading = "Speedup of each change alone",
                     .data = single_changes,
                     .x = "change",
                     .y = {"speedup"}});
    report.add(single_changes).add(describe_combination("The best combination", advice.best, advice));
    if (advice.best.changes_numerics()) {
        report.add(describe_combination("The best that keeps the numerics", advice.best_same_numerics, advice));
    }
    return report.add(make_combination_fields("best", advice.best, advice))
        .add(make_combination_fields("best_same_numerics", advice.best_same_numerics, advice));
}

}  // namespace layersim
