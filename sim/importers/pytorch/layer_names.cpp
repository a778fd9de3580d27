#include "sim/importers/pytorch/layer_names.hpp"

#include "sim/support/format.hpp"

namespace layersim {
namespace {

std::string_view get_parent_path(std::string_view path) {
    const std::size_t dot = path.rfind('.');
    return dot == std::string_view::npos ? std::string_view{} : path.substr(0, dot);
}

}  // namespace

LayerNameGenerator::LayerNameGenerator(std::span<const ModuleCall> calls) {
    for (const ModuleCall& call : calls) {
        for (const TorchLayer& torch_layer : convert_torch_call(call)) {
            if (std::holds_alternative<ViewOp>(torch_layer.operation)) continue;
            const std::string_view type = get_type_name(torch_layer.operation);
            std::string_view& sole_type = sole_layer_types_.try_emplace(call.module, type).first->second;
            if (sole_type != type) sole_type = {};
            for (auto path = get_parent_path(call.module); !path.empty(); path = get_parent_path(path)) {
                sole_layer_types_[path] = {};
            }
        }
    }
}

std::string LayerNameGenerator::make_unique_name(const std::string& base_name) {
    std::string name = base_name;
    while (!next_suffixes_.emplace(name, 1).second) name = format_text("{}_{}", base_name, next_suffixes_[base_name]++);
    return name;
}

std::string LayerNameGenerator::make_layer_name(const std::string& module, const Operation& operation,
                                                const TorchTensors& weights) {
    const std::string_view type = get_type_name(operation);
    // A module may use a submodule's weights without calling the submodule, as MultiheadAttention does with out_proj.
    const std::string_view owner = weights.empty() ? std::string_view{} : get_parent_path(weights.front()->name);
    if (!owner.empty() && (module.empty() || owner.starts_with(module + '.'))) {
        return make_unique_name(std::string(owner));
    }
    if (module.empty()) return make_unique_name(std::string(type));
    const auto sole_type = sole_layer_types_.find(module);
    const bool represents_module = owner == module ||
                                   (sole_type != sole_layer_types_.end() && sole_type->second == type) ||
                                   (!weights.empty() && !std::holds_alternative<NormOp>(operation));
    return make_unique_name(represents_module ? module : format_text("{}.{}", module, type));
}

}  // namespace layersim
