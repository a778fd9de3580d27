#pragma once

#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "models/kernel.hpp"

// The kernels that a library ships, as data. Each TOML file under models/catalog/ is one kernel family: the conditions
// under which the library uses it, and rules that list its candidate kernels. docs/data-files.md gives the format.

namespace layersim {

/// A variable that a catalog's conditions may test, or a parameter that its rules may set.
struct CatalogKey {
    std::string_view name;
    Names choices{};       ///< Where the value is an enumerator.
    bool is_flag = false;  ///< Where it is true or false.
    double min = 0;        ///< The least value of a parameter, which is also its default.
};

/// The candidate kernels for the problems that meet one rule's conditions.
struct CatalogRule {
    std::vector<Tiling> kernels;     ///< A block has 0 threads where the file leaves it to the cost model.
    std::vector<double> parameters;  ///< In the order of the catalog's parameter keys.

    template <class Value = double>
    [[nodiscard]] Value get(auto parameter_index) const {
        const double value = parameters[static_cast<std::size_t>(parameter_index)];
        if constexpr (std::is_enum_v<Value>) return static_cast<Value>(static_cast<int>(value));
        return static_cast<Value>(value);
    }
};

/// The value of one variable: a size, a flag or an enumerator.
struct CatalogValue {
    template <class Value>
    CatalogValue(Value value) : number(static_cast<double>(value)) {}  // NOLINT(google-explicit-constructor)
    double number;
};

/// The kernel families of one directory. Define it as a function-local static, so that only a run that needs the
/// directory parses it.
class KernelCatalog {
public:
    /// The most kernels that one rule may list.
    static constexpr std::size_t kMaxKernels = 15;

    /// `directory` is relative to models/catalog/.
    KernelCatalog(std::string_view directory, std::initializer_list<CatalogKey> variables,
                  std::initializer_list<CatalogKey> parameters = {});

    /// The first rule that holds, in the family of the highest priority that has one; null where none does.
    /// `values` are those of the variables, in order.
    [[nodiscard]] const CatalogRule* find_rule(const Device& device, std::initializer_list<CatalogValue> values) const;
    /// The same, with an InputError where no rule holds. It is for a catalog whose rules only set parameters.
    [[nodiscard]] const CatalogRule& get_parameters(const Device& device,
                                                    std::initializer_list<CatalogValue> values) const;
    /// The same, with an InputError where no rule holds or the rule lists no kernels.
    [[nodiscard]] const CatalogRule& get_rule(const Device& device, std::initializer_list<CatalogValue> values) const;

    /// A range or a set that one variable must be in.
    struct Condition {
        std::size_t variable = 0;  ///< The device's variables come first.
        double min = 0;
        double max = 0;
        std::uint64_t choice_mask = 0;  ///< Where not 0, it replaces the range.
    };

private:
    struct Entry {
        int priority = 0;
        std::vector<Condition> conditions;  ///< The family's, and then the rule's own.
        CatalogRule rule;
    };

    std::string directory_;
    std::vector<Entry> entries_;
};

}  // namespace layersim
