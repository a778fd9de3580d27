#pragma once

#include <span>

#include "models/catalog/kernel_catalog.hpp"
#include "models/convolution/problem.hpp"

namespace layersim {

/// A `KernelCatalog` whose conditions can also test the convolution: `dtype`, `layout`, `pass`, `channels` (of one
/// group), `groups`, `aligned` (channels and filters fill 16-byte loads), `has_generated_kernels` and
/// `tensor_core_width`.
class ConvCatalog {
public:
    explicit ConvCatalog(std::string_view directory, std::initializer_list<CatalogKey> parameters = {});

    /// Throws an InputError where the library has no kernel for the problem.
    [[nodiscard]] const CatalogRule& get_rule(const ConvProblem& problem, const Device& device) const;
    /// Empty where the library has no kernel for the problem.
    [[nodiscard]] std::span<const Tiling> find_kernels(const ConvProblem& problem, const Device& device) const;

private:
    KernelCatalog catalog_;
};

}  // namespace layersim
