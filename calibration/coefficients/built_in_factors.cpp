#include "calibration/coefficients/built_in_factors.hpp"

#include <algorithm>
#include <charconv>
#include <ranges>

#include "calibration/coefficients/names.hpp"
#include "sim/support/embedded.hpp"
#include "sim/support/format.hpp"
#include "sim/support/text.hpp"

namespace layersim {
namespace {

/// Binary search of lines that are sorted by scope. Returns the text from the first line that is not before `scope`.
std::string_view seek_scope(std::string_view lines, std::string_view scope) {
    const auto is_before_scope = [&](std::size_t offset) {
        std::string_view line = lines.substr(lines.substr(0, offset).rfind('\n') + 1);
        return take_until(line, ',') < scope;
    };
    const auto offsets = std::views::iota(std::size_t{0}, lines.size());
    return lines.substr(std::ranges::partition_point(offsets, is_before_scope) - offsets.begin());
}

}  // namespace

ScopeFactors load_built_in_factors(const std::vector<FitScope>& scopes) {
    std::string_view lines = get_embedded_text("calibration/fitted/coefficients.csv");
    take_until(lines, '\n');
    ScopeFactors factors;
    for (const FitScope& scope : scopes) {
        Factors& scope_factors = factors[scope.name];
        for (std::string_view remaining = seek_scope(lines, scope.name); !remaining.empty();) {
            std::string_view line = take_until(remaining, '\n');
            if (take_until(line, ',') != scope.name) break;
            // The file may be older than the model, since the refit that replaces it links against it.
            if (const auto index = find_coefficient(take_until(line, ','))) {
                std::from_chars(line.data(), line.data() + line.size(), scope_factors[*index]);
            }
        }
    }
    return factors;
}

std::string format_built_in_factors(const ScopeFactors& factors) {
    std::string text = "scope,coefficient,factor\n";
    for (const auto& [scope, scope_factors] : factors) {
        for (const auto& [name, factor] : sort_factors_by_name(scope_factors)) {
            text += format_text("{},{},{:.4g}\n", scope, name, factor);
        }
    }
    return text;
}

}  // namespace layersim
