#include "sim/passes/lowering_list.hpp"  // Generated: includes every file in sim/passes/lowering/.
#include "sim/passes/passes.hpp"

namespace layersim {
namespace {

/// The network's outputs outlive the step. In training, each that is not a scalar gets a loss.
void finalize_outputs(LoweringContext& context) {
    Program& program = context.program;
    for (LayerId id = 0; id < context.network.size(); ++id) {
        if (context.network.consumer_count(id) > 0 || context.network[id].inputs.empty() ||
            context.network[id].is_cache)
            continue;
        TensorId output = context.outputs[id];
        program[program[output].base].persistent = true;
        if (!program[output].requires_grad) continue;
        program.origin = {.layer = id, .role = InstructionRole::loss};
        if (context.shapes[id].rank() > 0) output = lowering::add_cross_entropy(context, output, context.shapes[id]);
        program.losses.push_back(output);
    }
}

void retain_as_cache(Program& program, TensorId tensor) {
    program[program[tensor].base].persistent = true;
    Tensor& storage = program[program[tensor].storage];
    storage.kind = MemoryKind::cache;
    storage.copies = program.get_region(program.origin).block_count;
}

}  // namespace

void lower_network(Program& program, const PassContext& pass_context) {
    const Network& network = pass_context.network;
    const PassOptions& options = pass_context.options;
    LoweringContext context(network, pass_context.shapes, options, program);
    RegionId region = kRootRegion;
    for (LayerId id = 0; id < network.size(); ++id) {
        const Layer& layer = context.begin_layer(id);
        // Consecutive layers with one count are one block.
        if (id == 0 || layer.count != network[id - 1].count) {
            region = program.add_block_region(static_cast<double>(layer.count));
        }
        program.origin = {.layer = id, .pass = layer.pass, .region = region};
        const TensorId output =
            std::visit([&](const auto& op) { return lowering::lower(op, context); }, layer.operation);
        context.outputs[id] = output;
        if (layer.is_cache && !options.training) retain_as_cache(program, output);
        if (!options.last_references.empty()) context.extend_lifetime(output, options.last_references[id]);
    }
    if (!context.is_recorded) finalize_outputs(context);
}

}  // namespace layersim
