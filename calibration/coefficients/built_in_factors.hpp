#pragma once

#include "calibration/coefficients/scopes.hpp"

namespace layersim {

/// The built-in factors of these scopes, from `calibration/fitted/coefficients.csv`.
ScopeFactors load_built_in_factors(const std::vector<FitScope>& scopes);

/// The text of that file, sorted by scope. Parsing it as TOML, like a user's calibration, would double start-up time.
std::string format_built_in_factors(const ScopeFactors& factors);

}  // namespace layersim
