#include "models/coefficient.hpp"

#include <vector>

namespace layersim {
namespace {

std::vector<CoefficientSpec>& get_registry() {
    static std::vector<CoefficientSpec> specs;
    return specs;
}

}  // namespace

Coefficient::Coefficient(std::string name, std::string_view unit, double prior, double low, double high,
                         std::string_view description, const PriorStdDev& prior_std_dev, CoefficientRole role)
    : index_(get_registry().size()) {
    get_registry().push_back({std::move(name), unit, prior, low, high, description, prior_std_dev, role});
}

std::span<const CoefficientSpec> get_coefficient_specs() { return get_registry(); }

}  // namespace layersim
