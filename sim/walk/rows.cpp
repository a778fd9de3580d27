#include "sim/walk/rows.hpp"

#include <algorithm>
#include <tuple>
#include <utility>

#include "models/op_cost.hpp"
#include "models/selection.hpp"

namespace layersim {
namespace {

constexpr auto kRoleNames =
    std::to_array<std::string_view>({"", "cast", "accumulate", "loss", "recompute", "all_reduce", "optimizer"});

bool is_same_row(const InstructionOrigin& left, const InstructionOrigin& right) {
    return left.layer == right.layer && left.pass == right.pass && left.role == right.role;
}

LayerPrediction make_row(const Instruction& instruction, const Stage& stage, const Walk& walk) {
    const InstructionOrigin& origin = instruction.origin;
    const RepeatRegion& region = walk.program().get_region(origin);
    const Layer& layer = stage.network()[origin.layer];
    LayerPrediction row{.name = layer.name,
                        .type = get_type_name(layer.operation),
                        .pass = origin.pass,
                        .phase = stage.phase,
                        .layer = origin.layer,
                        .added = origin.role != InstructionRole::primary,
                        .input_shape = walk.shapes()[layer.inputs.empty() ? origin.layer : layer.inputs[0]],
                        .output_shape = walk.shapes()[origin.layer],
                        .count = region.block_count};
    if (!row.added) return row;
    row.type = kRoleNames[static_cast<std::size_t>(origin.role)];
    row.name =
        origin.role == InstructionRole::optimizer ? std::string(row.type) : layer.name + "." + std::string(row.type);
    if (origin.role == InstructionRole::recompute) return row;
    if (origin.role == InstructionRole::loss) {
        row.input_shape = std::exchange(row.output_shape, {});
    } else if (const auto* elementwise = std::get_if<Elementwise>(&instruction.launch.op.descriptor)) {
        const double elements =
            elementwise->elements * region.iteration_count;  // Of many tensors, so it may pass the limit of one.
        if (elements <= kMaxElements) row.input_shape = row.output_shape = {static_cast<std::int64_t>(elements)};
    }
    return row;
}

void add_instruction(LayerPrediction& row, const Instruction& instruction, const InstructionTiming& timing,
                     double execution_count) {
    // The bias add after a convolution moves none of the layer's own tensors.
    if (instruction.flops > 0 || row.flops == 0)
        row.tensor_bytes += execution_count * compute_op_cost(instruction.launch.op).bytes();
    row.flops += execution_count * instruction.flops;
    row.estimated |= instruction.estimated;
    if (!instruction.launches_kernel()) return;
    row.host_time_us += execution_count * timing.schedule.host_us;
    if (timing.unsupported_reason) row.unsupported_reason = timing.unsupported_reason;
    const auto existing = std::ranges::find(row.calls, instruction.launch.op, &OpLaunch::op);
    if (existing != row.calls.end()) {
        existing->count += execution_count;
    } else {
        row.calls.push_back(
            {instruction.launch.op, execution_count, instruction.launch.dispatches, instruction.launch.stream});
    }
}

bool uses_gemm(const Operator& op) { return op.is<Convolution, Matmul, Attention>(); }

/// A row that is left without calls points to the row whose kernel does its work.
void link_fused_rows(std::span<const Instruction> instructions, std::span<const std::size_t> row_indices,
                     std::span<LayerPrediction> rows) {
    for (std::size_t index = 0; index < instructions.size(); ++index) {
        if (instructions[index].fused_into == kNone) continue;
        LayerPrediction& row = rows[row_indices[index]];
        if (row.calls.empty()) row.fused_into = row_indices[instructions[index].fused_into];
    }
}

void add_kernels(LayerPrediction& row, const Device& device) {
    std::pair<bool, double> main_rank{false, -1};
    double longest_us = -1;
    for (std::size_t index = 0; index < row.calls.size(); ++index) {
        const OpLaunch& call = row.calls[index];
        const Plan plan = select_plan(call.op, device);
        const PlanTotals plan_totals = compute_plan_totals(plan);
        const double time_us = call.count * plan.time_us;
        row.gpu_time_us += time_us;
        row.launches += call.count * plan.launches;
        row.executed_flops += call.count * plan_totals.executed_flops;
        row.dram_read_bytes += call.count * plan_totals.dram.read_bytes;
        row.dram_write_bytes += call.count * plan_totals.dram.write_bytes;
        row.workspace_bytes = std::max(row.workspace_bytes, plan.workspace_bytes);
        row.occupancy += time_us * plan_totals.occupancy;
        for (TimedKernel kernel : plan.kernels) {
            kernel.kernel.launches *= call.count;
            row.kernels.push_back(kernel);
        }
        if (time_us > longest_us) std::tie(longest_us, row.limiter) = std::pair(time_us, plan_totals.limiter);
        if (const std::pair rank{uses_gemm(call.op), time_us}; rank > main_rank) {
            main_rank = rank;
            row.main_call_index = index;
            row.algorithm = plan.selection.algorithm;
        }
    }
    if (row.gpu_time_us > 0) row.occupancy /= row.gpu_time_us;
    const DataType type = main_rank.first ? row.calls[row.main_call_index].op.type : DataType::fp32;
    row.memory_bound = row.flops < compute_ridge_flops_per_byte(device.gpu, type) * row.tensor_bytes;
}

}  // namespace

void RowBuilder::add(const Stage& stage, const Walk& walk, double start_us) {
    const std::vector<Instruction>& instructions = walk.program().instructions;
    if (stage.phase == Phase::decode && !first_decode_row_) first_decode_row_ = rows_.size();
    const std::size_t first_new_row = rows_.size();
    std::size_t next_row = first_decode_row_.value_or(first_new_row);
    rows_.reserve(next_row + instructions.size());
    std::vector<std::size_t> row_indices(instructions.size());
    double last_start_us = start_us;
    const InstructionOrigin* last_origin = nullptr;
    for (std::size_t index = 0; index < instructions.size(); ++index) {
        const Instruction& instruction = instructions[index];
        const InstructionTiming& timing = walk.timings()[index];
        const MemoryUse& memory = walk.live_memory()[index];
        // The views of a config's graph come from its builder, and are not layers of the model.
        if (instruction.is_view && stage.network().info().config) continue;
        if (const InstructionOrigin* previous = std::exchange(last_origin, &instruction.origin);
            previous == nullptr || !is_same_row(instruction.origin, *previous)) {
            if (next_row++ == rows_.size()) rows_.push_back(make_row(instruction, stage, walk));
        }
        row_indices[index] = next_row - 1;
        LayerPrediction& row = rows_[row_indices[index]];
        if (memory.total() > row.memory.total()) row.memory = memory;
        if (instruction.launches_kernel()) last_start_us = start_us + timing.schedule.start_us;
        if (row_indices[index] >= first_new_row && row.calls.empty()) {
            row.start_us = last_start_us;
            row.launch_us = instruction.launches_kernel() ? start_us + timing.schedule.launch_us : last_start_us;
            row.stream = timing.schedule.stream;
        }
        if (instruction.is_view) continue;
        add_instruction(row, instruction, timing,
                        walk.program().get_region(instruction.origin).iteration_count * stage.repeats);
    }
    link_fused_rows(instructions, row_indices, rows_);
}

std::vector<LayerPrediction> RowBuilder::finish(const Device& device) && {
    for (LayerPrediction& row : rows_) add_kernels(row, device);
    return std::move(rows_);
}

}  // namespace layersim
