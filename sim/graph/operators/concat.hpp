#pragma once

#include <utility>

#include "sim/graph/operator_interface.hpp"
#include "sim/graph/stride_context.hpp"

namespace layersim {

struct ConcatOp {
    std::int64_t axis = 1;

    static constexpr auto kTypeNames = std::to_array<std::string_view>({"concat"});

    void visit_fields(auto& field) { field("axis", axis); }

    [[nodiscard]] Shape infer_shape(const ShapeContext& context) const {
        Shape output = context.get_input();
        const std::size_t axis_index = output.normalize_axis(axis);
        for (std::size_t index = 1; index < context.input_count(); ++index) {
            const Shape& input = context.get_input(index);
            const std::int64_t offset = std::exchange(output[axis_index], input[axis_index]);
            if (input != output || offset > kMaxElements) {
                throw InputError("cannot concatenate input shapes {} and {} along axis {}",
                                 to_string(context.get_input()), to_string(input), axis_index);
            }
            output[axis_index] += offset;
        }
        return output;
    }

    static void propagate_strides(StrideContext& context) {
        bool channels_last = true;
        for (const StridedShape& input : context.inputs) channels_last &= input.has_channels_innermost();
        context.output = make_dense_image(context.output.shape, channels_last);
        context.record_access();
    }
};

}  // namespace layersim
