#pragma once

#include <tuple>

#include "sim/graph/operator_interface.hpp"
#include "sim/graph/stride_context.hpp"

namespace layersim {

struct SoftmaxOp {
    std::int64_t axis = -1;
    bool log = false;

    static constexpr auto kTypeNames = std::to_array<std::string_view>({"softmax"});

    void visit_fields(auto& field) {
        field("axis", axis);
        field("log", log);
    }

    [[nodiscard]] Shape infer_shape(const ShapeContext& context) const {
        std::ignore = context.get_input().normalize_axis(axis);
        return context.get_input();
    }

    static void propagate_strides(StrideContext& context) {
        context.inputs[0] = StridedShape::make_contiguous(context.inputs[0].shape);
    }
};

}  // namespace layersim
