#include "sim/passes/python_references.hpp"

#include <algorithm>
#include <array>

namespace layersim {
namespace {

/// Modules nested deeper count as a part of the one at this depth.
constexpr std::size_t kMaxModuleDepth = 16;

/// The number of nested modules that both layers are in.
std::size_t count_common_modules(std::string_view left, std::string_view right) {
    const auto prefix_end = std::ranges::mismatch(left, right).in1;
    return std::min(kMaxModuleDepth, static_cast<std::size_t>(std::count(left.begin(), prefix_end, '.')));
}

}  // namespace

std::vector<LayerId> find_last_references(const Network& network) {
    std::vector<LayerId> last_references(network.size());
    std::vector<LayerId> list_end(network.size());
    std::array<LayerId, kMaxModuleDepth + 1> module_end{};  // Of the modules around the current layer, outermost first.
    const Layer* later = nullptr;
    for (LayerId id = network.size(); id-- > 0;) {
        const Layer& layer = network[id];
        if (layer.inputs.empty()) continue;
        const std::size_t open_modules = later != nullptr ? count_common_modules(layer.name, later->name) : 0;
        std::fill(module_end.begin() + open_modules, module_end.end(), id);
        later = &layer;

        // Concatenations that extend one another stand for a list, which references every input until the last of them.
        const bool is_concat = layer.is<ConcatOp>();
        const LayerId last_concat = std::max(id, list_end[id]);
        if (is_concat) list_end[layer.inputs[0]] = std::max(list_end[layer.inputs[0]], last_concat);
        for (const LayerId source : layer.inputs) {
            const bool in_list = is_concat && !network[source].is<ConcatOp>();
            const LayerId call_end = module_end[count_common_modules(network[source].name, layer.name)];
            last_references[source] = std::max({last_references[source], call_end, in_list ? last_concat : id});
        }
    }
    return last_references;
}

}  // namespace layersim
