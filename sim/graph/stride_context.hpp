#pragma once

#include <cstdint>
#include <vector>

#include "models/operator.hpp"
#include "sim/graph/strides.hpp"

namespace layersim {

/// The values of `torch.memory_format`.
enum class MemoryFormat : std::uint8_t { contiguous, preserve, channels_last };

/// The strides with which PyTorch's CUDA kernel for a layer reads and writes.
struct KernelStrides {
    std::vector<StridedShape> inputs;  ///< One that differs from the layer's input implies a copy.
    StridedShape output;
    Elementwise::Access access = Elementwise::Access::contiguous;
    bool other_layout = false;  ///< The kernel's image is not stored in the scenario's layout.
};

/// What an operator's `propagate_strides` updates. It starts with the layer's inputs and a contiguous output.
struct StrideContext : KernelStrides {
    StridedShape recorded_output;  ///< With the strides that the recording gave it.
    MemoryFormat format;           ///< The call's `memory_format` argument.
    Layout layout;                 ///< Of the network's inputs and filters.

    /// The kernel reads a dense image in one of the two layouts, and writes the same layout.
    void require_dense_image(bool channels_last);
    void record_layout(bool channels_last);
    /// Sets `access` from the current input and output strides.
    void record_access();
};

/// Channels-last or contiguous.
StridedShape make_dense_image(const Shape& shape, bool channels_last);
/// `tensor` if it can be viewed as `shape`, else its contiguous copy.
StridedShape make_viewable(const StridedShape& tensor, const Shape& shape);
/// `tensor` if its leading axes merge into the rows of one matrix, else its contiguous copy.
StridedShape make_viewable_as_rows(const StridedShape& tensor);

}  // namespace layersim
