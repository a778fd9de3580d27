#include "calibration/coefficients/calibration_file.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <set>

#include "calibration/coefficients/built_in_factors.hpp"
#include "calibration/coefficients/names.hpp"
#include "sim/support/embedded.hpp"
#include "sim/support/files.hpp"
#include "tests/errors.hpp"
#include "tests/sim/scenarios.hpp"

namespace layersim {
namespace {

using doctest::Approx;

constexpr const char* kReleasedCalibrationPath = "tests/fixtures/0.1.0/calibration.toml";

std::size_t get_index(std::string_view name) { return find_coefficient(name).value(); }

TEST_CASE("a calibration file round-trips") {
    const Calibration saved{.sources = {"a \"quoted\"\nname.json"},
                            .gpus = {"t4"},
                            .framework = "pytorch@2.4",
                            .row_count = 12,
                            .cross_validated_error_pct = 3.25,
                            .factors = {{"gpu t4", {{get_index("gpu.dram_efficiency"), 0.875}}}}};
    const std::string text = format_calibration(saved);
    const Calibration loaded = parse_calibration(text, "mine.toml");
    CHECK(loaded.sources == saved.sources);
    CHECK(loaded.factors == saved.factors);
    CHECK(format_calibration(loaded) == text);
    check_rejected([&] { parse_calibration(text + "\"gpu.dram_eficiency\" = 1\n", "mine.toml"); },
                   "did you mean 'gpu.dram_efficiency'");
    check_rejected([&] { parse_calibration(text + "\"gpu.clock_fraction\" = -1\n", "mine.toml"); }, "positive factor");
}

TEST_CASE("coefficients have distinct names, a description, and a prior within their range") {
    for (const CoefficientSpec& spec : get_coefficient_specs()) {
        CAPTURE(spec.name);
        CHECK(&get_coefficient_specs()[get_index(spec.name)] == &spec);
        CHECK((0 < spec.low && spec.low <= spec.prior && spec.prior <= spec.high));
        CHECK_FALSE(spec.description.empty());
        // A reused name would give an old file's factor to another coefficient.
        CHECK(get_coefficient_migration().find_current_name(spec.name) == spec.name);
    }
}

TEST_CASE("a migration renames, merges and removes coefficients") {
    const CoefficientMigration migration("old,new\na,renamed\nb,merged\nc,merged\nd,\n");
    const NamedFactors migrated = migration.migrate_factors({{"a", 1.5}, {"b", 2}, {"c", 8}, {"d", 3}, {"e", 0.5}});
    CHECK(migrated == NamedFactors{{"renamed", 1.5}, {"merged", 4}, {"e", 0.5}});
}

TEST_CASE("every coefficient name of 0.1.0 opens as a coefficient of its own") {
    const std::string names = read_text("tests/fixtures/0.1.0/coefficient_names.txt", kMiB);
    std::string text = "format_version = 1\nsources = []\n[factors.\"gpu t4\"]\n";
    std::set<double> expected_factors;
    for (std::string_view remaining = names; !remaining.empty();) {
        const double factor = 1 + static_cast<double>(expected_factors.size());
        text += std::format("\"{}\" = {}\n", take_line(remaining), factor);
        expected_factors.insert(factor);
    }
    REQUIRE(expected_factors.size() == 965);
    const Calibration calibration = parse_calibration(text, "old.toml");
    std::set<double> factors;
    for (const auto& [index, factor] : calibration.factors.at("gpu t4")) factors.insert(factor);
    CHECK(factors == expected_factors);
}

TEST_CASE("a calibration that 0.1.0 wrote opens whole and has the same effect") {
    const Calibration calibration = load_calibration(kReleasedCalibrationPath);
    CHECK(calibration.row_count == 426);
    const Factors& factors = calibration.factors.at("gpu v100-sxm2");
    CHECK(factors.size() == 71);
    CHECK(factors.at(get_index("batch_norm.inference.dram_efficiency")) == 1.055);
    CHECK(factors.at(get_index("simt_gemm.heuristic_overhead_us")) == 1.016);

    // Kernel times in 0.1.0 with and without the file. Their ratio hardly depends on the built-in fit.
    const auto compute_ratio = [](const std::string& settings) {
        return predict_settings(settings + ",calibration=" + kReleasedCalibrationPath).total.gpu_time_us /
               predict_settings(settings).total.gpu_time_us;
    };
    CHECK(compute_ratio("net=resnet50,batch=32,gpu=v100,framework=pytorch@2.4") - 1 ==
          Approx(28120.93 / 27978.42 - 1).epsilon(0.002));
}

TEST_CASE("the binary search finds every line of the built-in factors") {
    std::string_view lines = get_embedded_text("calibration/fitted/coefficients.csv");
    const std::string expected(lines);
    std::vector<FitScope> scopes{{"a scope before all"}, {"gpu of no vendor"}, {"zero scopes follow"}};
    for (take_line(lines); !lines.empty();) {
        std::string_view line = take_line(lines);
        const std::string_view scope = take_until(line, ',');
        if (scopes.back().name != scope) scopes.push_back({std::string(scope)});
    }
    CHECK((format_built_in_factors(load_built_in_factors(scopes)) == expected));
}

}  // namespace
}  // namespace layersim
