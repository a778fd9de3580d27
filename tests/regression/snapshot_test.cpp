// Holds the totals of a few thousand scenarios, so that no prediction changes by accident. The values are the model's
// own output and say nothing about accuracy. After a deliberate change, `./dev snapshot` rewrites them.
#include <doctest/doctest.h>

#include <cmath>
#include <cstdlib>
#include <format>
#include <vector>

#include "sim/support/error.hpp"
#include "sim/support/files.hpp"
#include "tests/sim/scenarios.hpp"

namespace layersim {
namespace {

constexpr const char* kSnapshotPath = "tests/regression/totals.tsv";
constexpr double kRelativeTolerance = 1e-11;  // The file has 13 significant digits.

/// In the order of the file's columns. Empty for a scenario that is rejected.
std::vector<double> compute_totals(Predictor& predictor, std::string_view settings) {
    try {
        const Totals total = predictor.total(parse_scenario(settings));
        return {total.time_us,      total.time_high_us, total.gpu_time_us,
                total.host_time_us, total.flops,        total.peak_memory_bytes};
    } catch (const InputError&) {
        return {};
    }
}

bool is_close(double actual, std::string_view expected) {
    return std::abs(actual - parse_number<double>(expected).value()) <= kRelativeTolerance * actual;
}

}  // namespace

TEST_CASE("totals equal the snapshot") {
    const bool should_update = std::getenv("LAYERSIM_UPDATE_SNAPSHOT") != nullptr;
    const std::string snapshot = read_text(kSnapshotPath, kMiB);
    std::string_view remaining = snapshot;
    std::string updated = std::format("{}\n", take_line(remaining));
    Predictor predictor;
    int scenario_count = 0;
    for (; !remaining.empty(); ++scenario_count) {
        const std::string_view expected_row = take_line(remaining);
        const auto cells = split_string(expected_row, "\t");
        const std::vector<double> totals = compute_totals(predictor, cells.front());
        std::string actual_row(cells.front());
        for (const double value : totals) actual_row += std::format("\t{:.13g}", value);
        updated += actual_row + '\n';
        if (should_update) continue;
        INFO("expected ", std::string(expected_row), "\n  actual   ", actual_row);
        CHECK(std::ranges::equal(totals, std::span(cells).subspan(1), is_close));
    }
    CHECK(scenario_count >= 3000);
    if (should_update) write_atomically(kSnapshotPath, updated);
}

}  // namespace layersim
