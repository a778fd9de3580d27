#include "calibration/coefficients/calibration_file.hpp"

#include <algorithm>

#include "calibration/coefficients/names.hpp"
#include "sim/support/files.hpp"
#include "sim/support/format.hpp"
#include "sim/support/toml_file.hpp"

namespace layersim {
namespace {

/// Release 0.1.0 wrote version 1.
constexpr int kFormatVersion = 2;
constexpr std::size_t kMaxCalibrationBytes = 4 * kMiB;
constexpr double kMaxFactor = 1e6;
constexpr auto kKeys = std::to_array<std::string_view>(
    {"format_version", "sources", "gpus", "framework", "rows", "cross_validated_error_pct", "factors"});

/// The factors of one scope, under today's coefficient names.
Factors read_factors(const TomlFile& file, const toml::table& table) {
    const CoefficientMigration& migration = get_coefficient_migration();
    NamedFactors named_factors;
    for (const auto& [key, node] : table) {
        const std::string_view name = key.str();
        const double factor = file.number(node, name);
        const auto current_name = migration.find_current_name(name);
        if (current_name && !find_coefficient(*current_name)) {
            const auto known_names = make_name_views(get_coefficient_specs(), &CoefficientSpec::name);
            file.fail(node, format_unknown_name("coefficient", name, known_names));
        }
        if (factor < 1 / kMaxFactor || factor > kMaxFactor) {
            file.fail(node, format_text("{} is {:g}; write a positive factor, such as 1.1", name, factor));
        }
        named_factors.emplace(name, factor);
    }
    Factors factors;
    for (const auto& [name, factor] : migration.migrate_factors(named_factors)) {
        factors[*find_coefficient(name)] = factor;
    }
    return factors;
}

ScopeFactors read_scope_factors(const TomlFile& file) {
    ScopeFactors factors;
    const toml::node* scopes = file.root().get("factors");
    if (scopes == nullptr) return factors;
    for (const auto& [scope, table] : file.table(*scopes, "factors")) {
        factors[std::string(scope.str())] = read_factors(file, file.table(table, scope.str()));
    }
    return factors;
}

std::vector<std::string> read_string_list(const TomlFile& file, std::string_view key) {
    std::vector<std::string> strings;
    if (const toml::node* list = file.root().get(key)) {
        for (const toml::node& item : file.array(*list, key)) strings.push_back(file.text(item, key));
    }
    return strings;
}

std::string format_toml_list(const std::vector<std::string>& strings) {
    std::string list;
    for (const std::string& text : strings) list += (list.empty() ? "" : ", ") + quote_toml_string(text);
    return "[" + list + "]";
}

}  // namespace

Calibration load_calibration(const std::string& path) {
    return parse_calibration(read_text(path, kMaxCalibrationBytes), path);
}

Calibration parse_calibration(std::string_view toml, const std::string& path) {
    const TomlFile file(toml, path, kFormatVersion);
    if (!file.root().contains("sources")) {
        throw InputError(
            "{}: the key 'sources' is missing, so the file is not a calibration; write one with 'sim calibrate'", path);
    }
    Calibration calibration{.sources = read_string_list(file, "sources"),
                            .gpus = read_string_list(file, "gpus"),
                            .factors = read_scope_factors(file)};
    calibration.is_relative_to_benchmark_machine = file.root()["format_version"].value_or(1) == 1;
    for (const auto& [raw_key, node] : file.root()) {
        const std::string_view key = raw_key.str();
        if (std::ranges::count(kKeys, key) == 0) file.fail(node, format_unknown_name("key", key, kKeys));
        if (key == "framework") calibration.framework = file.text(node, key);
        if (key == "rows")
            calibration.row_count = static_cast<std::size_t>(std::clamp(file.number(node, key), 0.0, 0x1p53));
        if (key == "cross_validated_error_pct") calibration.cross_validated_error_pct = file.number(node, key);
    }
    return calibration;
}

std::string format_calibration(const Calibration& calibration) {
    std::string text = format_text(
        "# A Layersim calibration. Each factor multiplies one coefficient of 'sim list coefficients'.\n"
        "format_version = {}\nsources = {}\ngpus = {}\nframework = {}\nrows = {}\ncross_validated_error_pct = {:.2f}\n",
        kFormatVersion, format_toml_list(calibration.sources), format_toml_list(calibration.gpus),
        quote_toml_string(calibration.framework), calibration.row_count, calibration.cross_validated_error_pct);
    for (const auto& [scope, factors] : calibration.factors) {
        text += format_text("\n[factors.{}]\n", quote_toml_string(scope));
        for (const auto& [name, factor] : sort_factors_by_name(factors)) {
            text += format_text("\"{}\" = {:.4g}\n", name, factor);
        }
    }
    return text;
}

}  // namespace layersim
