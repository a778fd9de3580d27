#include "sim/graph/stride_propagation.hpp"

#include <algorithm>

namespace layersim {

using Access = Elementwise::Access;

void StrideContext::require_dense_image(bool channels_last) {
    inputs[0] = make_dense_image(inputs[0].shape, channels_last);
    output = make_dense_image(output.shape, channels_last);
    record_layout(channels_last);
}

void StrideContext::record_layout(bool channels_last) {
    other_layout = inputs[0].shape.rank() >= 3 && channels_last != (layout == Layout::nhwc);
}

void StrideContext::record_access() {
    for (const StridedShape& input : inputs) access = std::max(access, classify_access(input, output));
}

StridedShape make_dense_image(const Shape& shape, bool channels_last) {
    return channels_last ? StridedShape::make_channels_last(shape) : StridedShape::make_contiguous(shape);
}

StridedShape make_viewable(const StridedShape& tensor, const Shape& shape) {
    return tensor.try_view(StridedShape::make_contiguous(shape)) ? tensor : StridedShape::make_contiguous(tensor.shape);
}

StridedShape make_viewable_as_rows(const StridedShape& tensor) {
    const std::size_t rank = tensor.shape.rank();
    if (rank <= 2) return tensor;
    return make_viewable(tensor, {static_cast<std::int64_t>(tensor.shape.elements(0, rank - 1)), tensor.shape.back()});
}

KernelStrides propagate_strides(const Operation& operation, MemoryFormat format, std::vector<StridedShape> inputs,
                                const StridedShape& recorded_output, Layout layout) {
    StrideContext context{
        {std::move(inputs), StridedShape::make_contiguous(recorded_output.shape)}, recorded_output, format, layout};
    std::visit(
        [&](const auto& op) {
            if constexpr (requires { op.propagate_strides(context); }) op.propagate_strides(context);
        },
        operation);
    return std::move(static_cast<KernelStrides&>(context));
}

Access classify_access(const StridedShape& input, const StridedShape& output) {
    const auto axis = output.find_innermost_axis();
    // A broadcast operand is small and stays in the cache, whatever its order.
    if (!axis || input.shape.rank() != output.shape.rank() || input.shape[*axis] == 1) return Access::contiguous;
    if (input.strides[*axis] > 1 && input.shape[0] == output.shape[0]) return Access::transposed;
    const bool is_sequential = input.shape == output.shape ? input == output && input == input.make_dense()
                                                           : input == output.make_dense_like(input.shape);
    return is_sequential ? Access::contiguous : Access::strided;
}

void set_access(Layer& layer, Access in_nchw, Access in_nhwc) {
    layer.strided_in = {in_nchw == Access::strided, in_nhwc == Access::strided};
    layer.transposed_in = {in_nchw == Access::transposed, in_nhwc == Access::transposed};
}

}  // namespace layersim
