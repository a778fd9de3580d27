#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace layersim {

/// What a coefficient describes, which decides where a user's calibration of it applies.
enum class CoefficientRole : std::uint8_t {
    kernel,   ///< The GPU's work. It applies to every framework on that GPU.
    host,     ///< A framework's overhead. It applies to every GPU under that framework.
    harness,  ///< How a time was taken. It applies to no prediction.
};

/// How far a coefficient may move in each scope of the fit: a standard deviation of its logarithm.
/// 0 keeps it out of that scope.
struct PriorStdDev {
    double all = 0.7;
    double architecture = 0.2;  ///< Also that of the vendor.
    double gpu = 0.1;
    double library = 0.1;  ///< A generation of cuDNN and cuBLAS.
    double framework = 0;
    double release = 0;  ///< One version of a framework.
    double setup = 0;    ///< One release on one GPU, which stands for one measuring machine.
};

constexpr PriorStdDev kSameEverywhere{.architecture = 0, .gpu = 0, .library = 0};
constexpr PriorStdDev kByFramework{.architecture = 0, .gpu = 0, .library = 0, .framework = 0.5, .release = 0.2};
constexpr PriorStdDev kBySetup{
    .architecture = 0, .gpu = 0, .library = 0, .framework = 0.7, .release = 0.3, .setup = 0.5};

struct CoefficientSpec {
    std::string
        name;  ///< Such as "winograd.fixed_us". Users' calibration files hold it, so a rename needs a migration.
    std::string_view unit;
    double prior = 1;  ///< Before any fit. Like the range, it is positive.
    double low = 0;
    double high = 0;
    std::string_view description;
    PriorStdDev prior_std_dev;
    CoefficientRole role = CoefficientRole::kernel;
};

/// A fitted number. Define each at namespace scope beside the equation that uses it, and read it as `device[kName]`.
class Coefficient {
public:
    /// The arguments are the fields of a `CoefficientSpec`.
    Coefficient(std::string name, std::string_view unit, double prior, double low, double high,
                std::string_view description, const PriorStdDev& prior_std_dev = {},
                CoefficientRole role = CoefficientRole::kernel);
    [[nodiscard]] std::size_t index() const { return index_; }

private:
    std::size_t index_;
};

/// Every coefficient of the model, by index.
std::span<const CoefficientSpec> get_coefficient_specs();

}  // namespace layersim
