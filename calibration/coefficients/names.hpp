#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>

// A coefficient's index depends on the link order, so files, reports and the fit go by its name.

namespace layersim {

std::optional<std::size_t> find_coefficient(std::string_view name);

/// The index of every coefficient, sorted by name.
std::span<const std::size_t> list_coefficients_by_name();

using NamedFactors = std::map<std::string, double, std::less<>>;

/// Maps the coefficient names of earlier releases to today's.
class CoefficientMigration {
public:
    /// `csv` has a header, then `old,new` lines. An empty `new` removes a coefficient, and equal ones merge several.
    /// The text must outlive the migration.
    explicit CoefficientMigration(std::string_view csv);

    /// Today's name: `name` itself where the table does not list it, and empty where the coefficient was removed.
    [[nodiscard]] std::optional<std::string_view> find_current_name(std::string_view name) const;
    /// A merged coefficient gets the geometric mean of the factors that map to it.
    [[nodiscard]] NamedFactors migrate_factors(const NamedFactors& factors) const;

private:
    std::map<std::string_view, std::string_view> new_names_;
};

/// The table of `calibration/coefficients/migration.csv`.
const CoefficientMigration& get_coefficient_migration();

}  // namespace layersim
