#pragma once

#include "sim/importers/pytorch/call.hpp"

namespace layersim {

/// The elements of `operand` that an operator without a cost model accesses. That is all of them, unless `operand` is
/// a KV cache or an embedding table, of which an index tensor among the arguments selects a few rows.
double count_accessed_elements(const TorchCall& call, const TorchTensor& operand);

}  // namespace layersim
