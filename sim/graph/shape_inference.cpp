#include "sim/graph/shape_inference.hpp"

namespace layersim {
namespace {

Shape infer_unchecked_shape(const Layer& layer, const ShapeContext& context) {
    const auto infer = [&] {
        return std::visit([&](const auto& op) { return op.infer_shape(context); }, layer.operation);
    };
    if (!layer.shape) return infer();
    const ExplicitShapeRole role = get_explicit_shape_role(layer.operation);
    if (role != ExplicitShapeRole::assertion && role != ExplicitShapeRole::override) return infer();

    const Shape explicit_shape = context.get_explicit_shape();
    if (role == ExplicitShapeRole::override && !layer.inputs.empty()) return explicit_shape;
    const Shape inferred_shape = infer();
    if (inferred_shape != explicit_shape) {
        throw InputError("explicit shape {} differs from the inferred shape {}; correct or remove \"shape\"",
                         to_string(explicit_shape), to_string(inferred_shape));
    }
    return explicit_shape;
}

}  // namespace

const Shape& ShapeContext::get_input(std::size_t index) const {
    if (index >= inputs_.size()) {
        throw InputError("expected at least {} input{}, got {}", index + 1, index == 0 ? "" : "s", inputs_.size());
    }
    return shapes_[inputs_[index]];
}

Shape ShapeContext::get_explicit_shape() const {
    if (!explicit_shape_) throw InputError("\"shape\" is missing, and cannot be inferred for this layer type");
    return evaluate_extents(*explicit_shape_, batch_);
}

void require_positive(std::string_view attribute, std::int64_t value) {
    if (value < 1 || value > kMaxElements) throw InputError("{} is {}, but must be 1 to 2^53", attribute, value);
}

void require_min_rank(const Shape& input, std::size_t min_rank) {
    if (input.rank() < min_rank) {
        throw InputError("input shape {} has rank {}, but the minimum is {}", to_string(input), input.rank(), min_rank);
    }
}

Shape infer_shape(const Layer& layer, std::span<const Shape> shapes, std::int64_t batch) {
    Shape output = infer_unchecked_shape(layer, ShapeContext(layer.inputs, shapes, layer.shape, batch));
    check_shape_size(output);
    return output;
}

}  // namespace layersim
