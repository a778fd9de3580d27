#include "sim/walk/walk.hpp"

#include "sim/passes/passes.hpp"
#include "sim/support/error.hpp"
#include "sim/walk/dependencies.hpp"
#include "sim/walk/memory.hpp"

namespace layersim {

StageTotals Walk::run(const Job& job, const Stage& stage) {
    build_program(job, stage);
    compute_live_memory(program_, live_memory_);
    StageTotals totals = stage.repeats > 0 ? schedule_program(job, stage) : StageTotals{};

    double peak_bytes = 0;
    for (InstructionId id = 0; id < live_memory_.size(); ++id) {
        const MemoryUse& memory = live_memory_[id];
        const double activation_bytes = memory[MemoryKind::activations];
        totals.max_activation_bytes = std::max(totals.max_activation_bytes, activation_bytes);
        if (program_.instructions[id].origin.region != kRootRegion) {
            totals.max_block_activation_bytes = std::max(totals.max_block_activation_bytes, activation_bytes);
        }
        if (memory.total() <= peak_bytes) continue;
        totals.peak = memory;
        peak_bytes = memory.total();
    }
    return totals;
}

void Walk::build_program(const Job& job, const Stage& stage) {
    PassOptions options = job.options;
    options.cached_tokens = stage.cached_tokens;
    if (job.keeps_python_references) options.last_references = stage.loaded->last_references;
    // A job's stages are walked in order, and its decoding stages share their shapes.
    const bool reuses_shapes = &stage != job.stages.data() && std::prev(&stage)->loaded == stage.loaded;
    if (!reuses_shapes) stage.network().infer_shapes(job.setup.batch, shapes_);

    program_.clear();
    program_.instructions.reserve(stage.network().size());
    for (const ProgramPass pass : kProgramPasses) pass(program_, {stage.network(), shapes_, options});
}

/// Leaves the instruction's operator as it runs, and adds its workspace to the live memory.
const OperatorTime& Walk::time_instruction(InstructionId id, const Network& network, double capacity_bytes) try {
    Operator& op = program_.instructions[id].launch.op;
    const OperatorTime* time = &operator_times_.get_time(op);
    // cuDNN's caller skips the algorithms whose workspace it cannot allocate.
    if (auto* conv = std::get_if<Convolution>(&op.descriptor); conv != nullptr && time->workspace_bytes > 0) {
        const double free_bytes = capacity_bytes - live_memory_[id].total();
        if (free_bytes >= 0 && time->workspace_bytes > free_bytes) {
            conv->workspace_limit_bytes = free_bytes;
            time = &operator_times_.get_time(op);
        }
    }
    if (time->unsupported_reason) op = clear_forced_algorithm(op);
    live_memory_[id][MemoryKind::workspace] = time->workspace_bytes;
    return *time;
} catch (const InputError& error) {
    throw InputError("layer '{}': {}", make_excerpt(network[program_.instructions[id].origin.layer].name),
                     error.what());
}

StageTotals Walk::schedule_program(const Job& job, const Stage& stage) {
    const Device& device = *job.setup.device;
    const double capacity_bytes = compute_capacity_bytes(device.gpu);
    operator_times_.set_device(job.setup.device);
    timings_.assign(program_.instructions.size(), {});
    context_ = stage.context;
    context_.compute_stream_count = job.stream_count;
    context_.dependencies = build_dependency_graph(program_, job.stream_count);

    StageTotals totals;
    Scheduler scheduler(device, context_);
    for (InstructionId id = 0; id < program_.instructions.size(); ++id) {
        Instruction& instruction = program_.instructions[id];
        OpLaunch& launch = instruction.launch;
        totals.flops += launch.count * instruction.flops;
        if (instruction.origin.role == InstructionRole::recompute)
            totals.recomputed_flops += launch.count * instruction.flops;
        if (!instruction.launches_kernel()) continue;
        const OperatorTime& time = time_instruction(id, stage.network(), capacity_bytes);
        totals.gpu_time_us += launch.count * time.launch.gpu_us;
        totals.launches += launch.count * time.launch.launches;
        if (launch.op.is<Collective>()) totals.communication_us += launch.count * time.launch.gpu_us;
        launch.vertex = id;
        timings_[id] = {time.unsupported_reason, scheduler.issue(launch, time.launch)};
    }
    const StepTime step = scheduler.compute_step_time();
    totals.time_us = step.end_us;
    totals.host_time_us = step.host_us;
    return totals;
}

}  // namespace layersim
