#include <algorithm>

#include "calibration/coefficients/calibration_file.hpp"
#include "calibration/measurements/operator_table.hpp"
#include "sim/commands/predict.hpp"
#include "sim/report/views/operator_table_view.hpp"
#include "sim/scenario/settings.hpp"
#include "sim/support/error.hpp"
#include "sim/support/files.hpp"

namespace layersim {
namespace {

/// Short rows are padded to the header's width, so the file's size does not bound the table's.
constexpr std::size_t kMaxCellCount = 100'000'000;
/// Lines may be empty, so the reservation for them is capped.
constexpr std::size_t kMaxReservedRows = 2'000'000;

OperatorDefaults make_operator_defaults(const Scenario& scenario) {
    static constexpr auto kUsedKeys =
        std::to_array<std::string_view>({"gpu", "framework", "dtype", "layout", "calibration"});
    for (const Setting& setting : get_settings(scenario)) {
        if (find_name(setting.key, kUsedKeys)) continue;
        throw UsageError("--{} does not apply to --ops, whose rows describe themselves; it takes {}", setting.key,
                         join_strings(kUsedKeys));
    }
    // An unknown name is an error of the command, while the release depends on each row's GPU.
    if (!scenario.framework.empty()) find_software_stack(scenario.framework);
    OperatorDefaults defaults{.gpu = scenario.gpu, .framework = scenario.framework};
    if (scenario.dtype) defaults.type = scenario.dtype->type;
    defaults.layout = scenario.layout.value_or(defaults.layout);
    return defaults;
}

}  // namespace

Report run_predict_operators_command(const std::string& path, const Scenario& scenario) {
    std::optional<Calibration> calibration;
    if (!scenario.calibration.empty()) calibration = load_calibration(scenario.calibration);
    OperatorDefaults defaults = make_operator_defaults(scenario);
    const std::string text = read_text(path, kMaxOperatorTableBytes);
    OperatorTable input(text, path, std::move(defaults), calibration ? &*calibration : nullptr);

    const std::vector columns(input.csv().columns().begin(), input.csv().columns().end());
    const std::size_t expected_row_count = std::min<std::size_t>(std::ranges::count(text, '\n'), kMaxReservedRows);
    const auto cells = std::make_shared<CellBuffer>(columns.size(), expected_row_count, text.size());
    std::vector<OperatorResultRow> rows;
    rows.reserve(expected_row_count);
    while (input.next()) {
        if (rows.size() >= kMaxCellCount / columns.size()) {
            input.csv().fail(format_text("the table exceeds the limit of {} cells; split it", kMaxCellCount));
        }
        for (std::size_t column = 0; column < columns.size(); ++column) cells->add(input.csv().cell(column));
        rows.push_back({rows.size(), input.predict()});
    }

    Report report = make_operator_report(path, columns, cells, std::move(rows));
    if (auto note = input.table().describe_unread_columns()) report.notes.push_back(std::move(*note));
    report.notes.append_range(input.calibration_notes());
    return report;
}

}  // namespace layersim
