#pragma once

#include <vector>

#include "sim/graph/layer.hpp"
#include "sim/graph/stride_context.hpp"

namespace layersim {

/// The parameters are those of `StrideContext`.
KernelStrides propagate_strides(const Operation& operation, MemoryFormat format, std::vector<StridedShape> inputs,
                                const StridedShape& recorded_output, Layout layout);

/// The pattern in which a kernel that writes `output` sequentially reads `input`.
Elementwise::Access classify_access(const StridedShape& input, const StridedShape& output);

/// Sets the layer's `strided_in` and `transposed_in`.
void set_access(Layer& layer, Elementwise::Access in_nchw, Elementwise::Access in_nhwc);

}  // namespace layersim
