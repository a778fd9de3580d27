#pragma once

#include <array>
#include <optional>

#include "sim/graph/network.hpp"
#include "sim/ir/program.hpp"
#include "sim/passes/options.hpp"

// Every pass, in the order in which it runs. A pass is one source file, declared and listed here.
// Each decides from its options whether it applies.

namespace layersim {

/// Rewrites the network before it is lowered, once for each network and options. Nullopt leaves it unchanged.
using GraphPass = std::optional<Network> (*)(const Network& network, const GraphPassOptions& options);

/// The shard of the network that one GPU runs, with its collectives. Throws an InputError where there is none.
std::optional<Network> apply_tensor_parallelism(const Network& network, const GraphPassOptions& options);

inline constexpr std::array kGraphPasses{apply_tensor_parallelism};

struct PassContext {
    const Network& network;
    std::span<const Shape> shapes;  ///< Of each layer, at the scenario's batch size.
    const PassOptions& options;
};

/// Builds or edits the program of one step. The first finds it empty.
using ProgramPass = void (*)(Program& program, const PassContext& context);

/// The forward pass, and in training its losses.
void lower_network(Program& program, const PassContext& context);
/// Reverse-mode differentiation of the losses. Fills `Program::gradients`.
void add_backward_pass(Program& program, const PassContext& context);
/// Activation checkpointing: reruns each checkpointed segment's forward pass in its backward pass.
void add_recomputation(Program& program, const PassContext& context);
/// Lists a recorded step's gradients, and moves its gradient collectives to the communication stream.
void recover_recorded_parallelism(Program& program, const PassContext& context);
/// DistributedDataParallel's bucketed all-reduce of the gradients.
void apply_data_parallelism(Program& program, const PassContext& context);
void add_optimizer_step(Program& program, const PassContext& context);
/// A fused instruction stays in the program, with `fused_into` set.
void fuse_kernels(Program& program, const PassContext& context);
/// Whether each operator finds its input in the L2 cache.
void assign_cache_states(Program& program, const PassContext& context);
/// Adds the host's work for views to the next launch.
void count_view_dispatches(Program& program, const PassContext& context);

inline constexpr std::array kProgramPasses{
    lower_network,                 //
    add_backward_pass,             //
    add_recomputation,             //
    recover_recorded_parallelism,  //
    apply_data_parallelism,        //
    add_optimizer_step,            //
    fuse_kernels,                  //
    assign_cache_states,           //
    count_view_dispatches,         //
};

}  // namespace layersim
