#include "calibration/coefficients/names.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <unordered_map>
#include <vector>

#include "models/coefficient.hpp"
#include "sim/support/embedded.hpp"
#include "sim/support/text.hpp"

namespace layersim {

std::optional<std::size_t> find_coefficient(std::string_view name) {
    static const auto index_by_name = [] {
        const auto specs = get_coefficient_specs();
        std::unordered_map<std::string_view, std::size_t> indices(specs.size());
        for (std::size_t index = 0; index < specs.size(); ++index) indices.emplace(specs[index].name, index);
        return indices;
    }();
    const auto found = index_by_name.find(name);
    return found == index_by_name.end() ? std::nullopt : std::optional(found->second);
}

std::span<const std::size_t> list_coefficients_by_name() {
    static const auto sorted_indices = [] {
        const auto specs = get_coefficient_specs();
        std::vector<std::size_t> indices(specs.size());
        std::ranges::iota(indices, 0U);
        std::ranges::sort(indices, {}, [&](std::size_t index) { return std::string_view(specs[index].name); });
        return indices;
    }();
    return sorted_indices;
}

CoefficientMigration::CoefficientMigration(std::string_view csv) {
    for (take_line(csv); !csv.empty();) {
        std::string_view line = take_line(csv);
        const std::string_view old_name = take_until(line, ',');
        new_names_[old_name] = line;
    }
}

std::optional<std::string_view> CoefficientMigration::find_current_name(std::string_view name) const {
    const auto found = new_names_.find(name);
    if (found == new_names_.end()) return name;
    return found->second.empty() ? std::nullopt : std::optional(found->second);
}

NamedFactors CoefficientMigration::migrate_factors(const NamedFactors& factors) const {
    std::map<std::string_view, std::vector<double>> factors_by_current_name;
    for (const auto& [name, factor] : factors) {
        if (const auto current_name = find_current_name(name)) factors_by_current_name[*current_name].push_back(factor);
    }
    NamedFactors migrated;
    for (const auto& [name, merged] : factors_by_current_name) {
        const double product = std::ranges::fold_left(merged, 1.0, std::multiplies{});
        migrated.emplace(name, std::pow(product, 1 / static_cast<double>(merged.size())));
    }
    return migrated;
}

const CoefficientMigration& get_coefficient_migration() {
    static const CoefficientMigration migration(get_embedded_text("calibration/coefficients/migration.csv"));
    return migration;
}

}  // namespace layersim
