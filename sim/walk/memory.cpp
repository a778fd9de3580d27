#include "sim/walk/memory.hpp"

#include <utility>

// A tensor is allocated by the first instruction that accesses it and freed after the last, unless it is persistent.
//
// One block stands for all the blocks of its region. The activations that it saves for the backward pass count once for
// each block. From one block to the next the live bytes change by a constant, so the peak is in the first or the last.

namespace layersim {
namespace {

/// About what the CUDA context and the libraries' handles take before the first tensor.
constexpr double kContextBytes = 0x1p29;

/// Of a tensor that owns its storage.
struct LiveRange {
    InstructionId first = kNone;
    InstructionId last = kNone;
    bool starts_with_write = false;
    bool persistent = false;
    TensorId next_allocated = kNone;  ///< In the list of instruction `first`.
    TensorId next_freed = kNone;      ///< In the list of instruction `last`.
};

/// The heads of one instruction's linked lists of tensors.
struct MemoryEvents {
    TensorId allocated = kNone;
    TensorId freed = kNone;
};

std::vector<LiveRange> compute_live_ranges(const Program& program) {
    std::vector<LiveRange> ranges(program.tensors.size());
    for (const Tensor& tensor : program.tensors) ranges[tensor.storage].persistent |= tensor.persistent;
    for (InstructionId index = 0; index < program.instructions.size(); ++index) {
        const Instruction& instruction = program.instructions[index];
        const auto record_access = [&](TensorId id, bool is_write) {
            LiveRange& range = ranges[program[id].storage];
            if (range.first == kNone) {
                range.first = index;
                range.starts_with_write = is_write;
            }
            range.last = index;
        };
        for (const TensorId id : program.reads(instruction)) record_access(id, false);
        for (const TensorId id : program.writes(instruction)) record_access(id, true);
    }
    return ranges;
}

class MemoryTracker {
public:
    MemoryTracker(const Program& program, std::span<MemoryUse> live_memory)
        : program_(program),
          live_memory_(live_memory),
          ranges_(compute_live_ranges(program)),
          events_(program.instructions.size()) {
        for (TensorId id = 0; id < ranges_.size(); ++id) {
            LiveRange& range = ranges_[id];
            if (range.persistent && !range.starts_with_write) {
                live_[program[id].kind] += get_bytes(id) * program[id].copies;
            } else if (range.first != kNone) {
                range.next_allocated = std::exchange(events_[range.first].allocated, id);
                if (!range.persistent) range.next_freed = std::exchange(events_[range.last].freed, id);
            }
        }
    }

    void run() {
        const auto instruction_count = static_cast<InstructionId>(program_.instructions.size());
        for (InstructionId index = 0; index < instruction_count; ++index) {
            allocate_operands(index);
            live_memory_[index] = live_;
            free_operands(index);
        }
        leave_region(instruction_count);
    }

private:
    /// Allocates the tensors that the instruction is the first to access.
    void allocate_operands(InstructionId index) {
        const Instruction& instruction = program_.instructions[index];
        const RepeatRegion& region = program_.get_region(instruction.origin);
        if (std::exchange(block_region_, region.block_region) != region.block_region) leave_region(index);
        const std::size_t finished_layers = std::min<std::size_t>(instruction.origin.layer, referenced_bytes_.size());
        for (; released_layers_ < finished_layers; ++released_layers_) {
            live_[MemoryKind::activations] -= referenced_bytes_[released_layers_];
        }
        for (TensorId storage = events_[index].allocated; storage != kNone; storage = ranges_[storage].next_allocated) {
            live_[program_[storage].kind] += get_bytes(storage);
            if (region.block_count > 1) allocate_for_other_blocks(storage, instruction, region.block_count);
        }
    }

    /// Frees the tensors that the instruction is the last to access.
    void free_operands(InstructionId index) {
        const Instruction& instruction = program_.instructions[index];
        for (TensorId storage = events_[index].freed; storage != kNone; storage = ranges_[storage].next_freed) {
            const LayerId referenced_until = program_[storage].referenced_until;
            if (referenced_until > 0 && referenced_until >= instruction.origin.layer) {
                referenced_bytes_.resize(std::max<std::size_t>(referenced_bytes_.size(), referenced_until + 1));
                referenced_bytes_[referenced_until] += get_bytes(storage);
                continue;
            }
            const MemoryKind kind = program_[storage].kind;
            live_[kind] -= get_bytes(storage);
            if (!other_blocks_bytes_.empty()) change_after_region_[kind] -= other_blocks_bytes_[storage];
        }
    }

    [[nodiscard]] double get_bytes(TensorId id) const { return program_[id].materialized ? program_[id].bytes() : 0; }

    void allocate_for_other_blocks(TensorId storage, const Instruction& instruction, double block_count) {
        const Tensor& tensor = program_[storage];
        change_after_region_[tensor.kind] += get_bytes(storage) * (tensor.copies - 1);
        const bool saved_for_backward = instruction.origin.pass == LayerPass::forward &&
                                        program_.instructions[ranges_[storage].last].origin.pass != LayerPass::forward;
        if (!saved_for_backward || ranges_[storage].persistent) return;
        other_blocks_bytes_.resize(ranges_.size());
        other_blocks_bytes_[storage] = get_bytes(storage) * (block_count - 1);
        live_[tensor.kind] += other_blocks_bytes_[storage];
    }

    /// Each instruction of the region reports its last block, where that holds more than the first.
    void leave_region(InstructionId end) {
        if (change_after_region_.total() > 0) {
            for (InstructionId index = region_first_; index < end; ++index) live_memory_[index] += change_after_region_;
        }
        live_ += std::exchange(change_after_region_, {});
        region_first_ = end;
    }

    const Program& program_;
    std::span<MemoryUse> live_memory_;
    std::vector<LiveRange> ranges_;
    std::vector<MemoryEvents> events_;        ///< By instruction.
    std::vector<double> other_blocks_bytes_;  ///< By tensor: the copies that the region's other blocks have saved.
    std::vector<double> referenced_bytes_;    ///< Past their last use, by the layer after which Python frees them.
    std::size_t released_layers_ = 0;
    MemoryUse live_;
    MemoryUse change_after_region_;
    RegionId block_region_ = kRootRegion;
    InstructionId region_first_ = 0;
};

}  // namespace

void compute_live_memory(const Program& program, std::vector<MemoryUse>& live_memory) {
    live_memory.resize(program.instructions.size());
    MemoryTracker(program, live_memory).run();
}

double compute_capacity_bytes(const Gpu& gpu) {
    return std::max(gpu.usable_dram_bytes() - kContextBytes, gpu.usable_dram_bytes() / 2);
}

}  // namespace layersim
