#pragma once

#include <vector>

#include "hardware/gpu.hpp"
#include "sim/ir/program.hpp"
#include "sim/walk/totals.hpp"

namespace layersim {

/// The GPU's memory that is available for tensors.
double compute_capacity_bytes(const Gpu& gpu);

/// Fills `live_memory` with the bytes of the tensors that are live during each instruction.
void compute_live_memory(const Program& program, std::vector<MemoryUse>& live_memory);

}  // namespace layersim
