#pragma once

#include <optional>
#include <vector>

#include "models/schedule/scheduler.hpp"
#include "sim/ir/program.hpp"
#include "sim/walk/job.hpp"
#include "sim/walk/operator_time_cache.hpp"

namespace layersim {

/// The timing of one instruction that launches a kernel.
struct InstructionTiming {
    std::optional<std::string_view> unsupported_reason;  ///< Why its forced algorithm does not apply.
    ScheduledLaunch schedule;
};

/// One execution of a stage.
struct StageTotals {
    double time_us = 0;
    double gpu_time_us = 0;
    double host_time_us = 0;
    double communication_us = 0;
    double launches = 0;
    double flops = 0;
    double recomputed_flops = 0;
    MemoryUse peak;
    double max_activation_bytes = 0;
    double max_block_activation_bytes = 0;  ///< Within repeat regions, which leaves out the logits.
};

/// Builds, times and schedules the program of one stage after another, reusing its buffers.
class Walk {
public:
    StageTotals run(const Job& job, const Stage& stage);

    // The results for the last stage. `timings` and `live_memory` have an entry for each instruction.
    [[nodiscard]] std::span<const Shape> shapes() const { return shapes_; }
    [[nodiscard]] const Program& program() const { return program_; }
    [[nodiscard]] const StepContext& context() const { return context_; }
    [[nodiscard]] std::span<const InstructionTiming> timings() const { return timings_; }
    [[nodiscard]] std::span<const MemoryUse> live_memory() const { return live_memory_; }

private:
    void build_program(const Job& job, const Stage& stage);
    const OperatorTime& time_instruction(InstructionId id, const Network& network, double capacity_bytes);
    StageTotals schedule_program(const Job& job, const Stage& stage);

    std::vector<Shape> shapes_;
    Program program_;
    StepContext context_;
    OperatorTimeCache operator_times_;
    std::vector<InstructionTiming> timings_;
    std::vector<MemoryUse> live_memory_;
};

}  // namespace layersim
