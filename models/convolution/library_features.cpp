#include "models/convolution/library_features.hpp"

#include <array>

#include "models/catalog/kernel_catalog.hpp"

namespace layersim {
namespace {

constexpr auto kTreeNames = std::to_array<std::string_view>({"none", "kepler", "maxwell", "volta", "turing"});

}  // namespace

LibraryFeatures get_library_features(const Device& device) {
    static const KernelCatalog kCatalog("convolution/library", {},
                                        {{"decision_tree", kTreeNames},
                                         {.name = "has_generated_kernels", .is_flag = true},
                                         {.name = "has_grouped_direct_kernel", .is_flag = true},
                                         {.name = "needs_packed_filter_gradient", .is_flag = true}});
    const CatalogRule& rule = kCatalog.get_parameters(device, {});
    return {rule.get<DecisionTree>(0), rule.get<bool>(1), rule.get<bool>(2), rule.get<bool>(3)};
}

}  // namespace layersim
