#include "models/convolution/conv_catalog.hpp"

#include "models/rates.hpp"

namespace layersim {
namespace {

/// Calls `look_up` with the problem's values of the variables that the constructor declares.
const CatalogRule* call_with_variables(const ConvProblem& problem, const Gpu& gpu, const auto& look_up) {
    const bool is_aligned = pad_channels(problem.channels, problem.type) == problem.channels &&
                            pad_channels(problem.filters, problem.type) == problem.filters;
    return look_up(std::initializer_list<CatalogValue>{
        problem.type, problem.layout, problem.pass, problem.channels, problem.groups, is_aligned,
        problem.library.has_generated_kernels, compute_tensor_core_width(gpu)});
}

}  // namespace

ConvCatalog::ConvCatalog(std::string_view directory, std::initializer_list<CatalogKey> parameters)
    : catalog_(directory,
               {{"dtype", get_names(DataType{})},
                {"layout", get_names(Layout{})},
                {"pass", get_names(Pass{})},
                {"channels"},
                {"groups"},
                {.name = "aligned", .is_flag = true},
                {.name = "has_generated_kernels", .is_flag = true},
                {"tensor_core_width"}},
               parameters) {}

const CatalogRule& ConvCatalog::get_rule(const ConvProblem& problem, const Device& device) const {
    return *call_with_variables(problem, device.gpu, [&](auto values) { return &catalog_.get_rule(device, values); });
}

std::span<const Tiling> ConvCatalog::find_kernels(const ConvProblem& problem, const Device& device) const {
    const CatalogRule* rule =
        call_with_variables(problem, device.gpu, [&](auto values) { return catalog_.find_rule(device, values); });
    return rule == nullptr ? std::span<const Tiling>() : rule->kernels;
}

}  // namespace layersim
