#include "sim/passes/gradients.hpp"

#include <ranges>
#include <utility>

namespace layersim {

void GradientMap::accumulate(TensorId tensor, TensorId gradient) {
    if (!program_[tensor].requires_grad) return;
    const LayerId layer = program_.origin.layer;
    const RegionId block_region = program_.get_region(program_.origin).block_region;
    const TensorId earlier = gradients_[tensor];
    if (earlier != kNone) {
        const InstructionOrigin previous =
            std::exchange(program_.origin, {layer, LayerPass::backward, InstructionRole::accumulate, block_region});
        const bool owns_memory = program_[earlier].elements == program_[program_[earlier].storage].elements;
        gradient = program_.add_elementwise(
            {.elements = program_[tensor].elements, .type = program_[tensor].type, .in_place = owns_memory},
            {earlier, gradient});
        program_.origin = previous;
    }
    gradients_[tensor] = gradient;
    if (program_[tensor].kind != MemoryKind::weights || program_[tensor].storage != tensor) return;

    program_[program_[gradient].base].persistent = true;
    program_[program_[gradient].storage].kind = MemoryKind::gradients;
    program_[program_[gradient].storage].copies = program_[tensor].copies;
    // The gradient of a tied weight is complete only after its last contribution.
    if (earlier != kNone) {
        program_[program_[earlier].base].persistent = false;
        std::erase_if(program_.gradients, [&](const ParameterGradient& entry) { return entry.parameter == tensor; });
    }
    program_.gradients.push_back({tensor, gradient, layer, block_region});
}

void GradientMap::finish_layer() {
    for (ParameterGradient& gradient : std::views::reverse(program_.gradients)) {
        if (gradient.ready_before != kNone) break;
        gradient.ready_before = static_cast<InstructionId>(program_.instructions.size());
    }
}

}  // namespace layersim
