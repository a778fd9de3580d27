#pragma once

#include "sim/graph/operator_interface.hpp"
#include "sim/graph/stride_context.hpp"
#include "sim/graph/window.hpp"

namespace layersim {

struct PoolOp {
    Pooling::Kind kind = Pooling::Kind::max;
    SlidingWindow window;
    bool ceil = false;
    PerAxis output;  ///< An adaptive pool has this instead of a window: {1} for a global pool.

    static constexpr auto kKindMember = &PoolOp::kind;
    static constexpr auto kTypeNames = std::to_array<std::string_view>({"max_pool", "avg_pool"});

    [[nodiscard]] bool is_adaptive() const { return !output.empty(); }

    void visit_fields(auto& field) {
        window.visit_fields(field, FieldPresence::optional);
        field("ceil", ceil);
        field("output", output);
    }

    /// In a network file, as in PyTorch, the stride defaults to the kernel size.
    void apply_file_defaults() {
        if (window.stride.empty()) window.stride = window.kernel;
    }

    /// Makes a stride of 1 explicit, so that a saved network does not get the file's default.
    void resolve_attributes(const Shape& /*input*/) {
        if (!window.kernel.empty() && window.stride.empty()) window.stride = {1};
    }

    [[nodiscard]] Shape infer_shape(const ShapeContext& context) const {
        const Shape& input = context.get_input();
        return is_adaptive() ? infer_adaptive_shape(input, output) : infer_windowed_shape(input, window, ceil);
    }

    static void propagate_strides(StrideContext& context) {
        context.require_dense_image(context.inputs[0].has_channels_innermost());
    }
};

}  // namespace layersim
