#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace layersim {

using AxisSizes = std::vector<std::int64_t>;

/// One argument of a PyTorch operator, as the profiler recorded it. What a trace omits is empty.
struct TraceArgument {
    std::string type;                ///< "float", "c10::BFloat16", "TensorList", "Scalar"...
    std::vector<AxisSizes> dims;     ///< One entry for a tensor with axes, one a tensor for a list of them.
    std::vector<AxisSizes> strides;  ///< Laid out like `dims`.
    std::string value;               ///< Its entry of "Concrete Inputs": "[2, 2]", "False", "1".
};

/// An operator with its arguments. A long trace repeats few calls many times, so events share them.
struct TraceCall {
    std::string name;  ///< "aten::conv2d", or an annotation such as "Optimizer.step#Adam.step".
    std::vector<TraceArgument> arguments;
    std::int64_t group_size = 0;  ///< The ranks of a collective; 0 where the event does not record them.
};

/// One operator or annotation on the host. A step lists them in start order, so parents precede their children.
struct TraceEvent {
    std::shared_ptr<const TraceCall> call;
    int parent = -1;           ///< The event that encloses this one on its thread, or -1.
    bool launches = false;     ///< It, or an event inside it, launched a kernel, a copy or a fill on the GPU.
    double own_kernel_us = 0;  ///< The time of the kernels that it launched outside any nested event.
};

}  // namespace layersim
