#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "sim/graph/network.hpp"
#include "sim/importers/onnx/value.hpp"

namespace layersim::onnx {

/// Accumulates the imported layers at one batch size. Unused layers are removed later.
class GraphBuilder {
public:
    std::vector<Layer> layers;
    std::vector<Shape> shapes;
    std::vector<LayerId> outputs;
    NetworkInfo info;

    /// Allocates an initializer for `constant`, which all constants derived from it share.
    Value add_initializer(std::string_view name, Value constant, bool trainable);
    Value add_input(std::string_view name, const Shape& shape, DataType type, std::optional<std::size_t> batch_axis);

    /// The result of `operation`, whose `type` defaults to that of the first input. An operation on constants alone is
    /// folded and adds no layer.
    Value add_layer(Operation operation, std::span<const Value> inputs, const std::optional<Shape>& explicit_shape = {},
                    std::optional<DataType> type = {});
    /// A layer that owns `weights`, or that takes them as its second input if they are computed.
    Value add_weighted_layer(Operation operation, const Value& input, const Value& weights);

    Value add_reshape(const Value& value, const Shape& shape);
    Value add_transpose(const Value& value, const Axes& order);
    Value add_view(const Value& value, ViewOp::Kind kind, const Shape& shape);
    /// `length` elements along `axis`, from `start` with stride `step`.
    Value add_slice(const Value& value, std::size_t axis, std::int64_t start, std::int64_t length,
                    std::int64_t step = 1);
    /// The element at `index` of `axis`, with that axis removed.
    Value add_select(const Value& value, std::size_t axis, std::int64_t index);
    /// Concatenates along a new axis.
    Value add_stack(Values operands, std::int64_t axis);
    /// Skips empty operands.
    Value add_concat(Values operands, std::int64_t axis);

    /// Records an assumption for the report. Only the first five are retained.
    void add_note(std::string text);
    /// The floating-point type that most trainable elements have, or else that of a 16-bit input.
    [[nodiscard]] DataType get_weight_type() const;

private:
    struct Initializer {
        std::string_view name;
        Shape shape;
        DataType type;
        bool trainable;
        double assigned_elements = 0;  ///< Elements that layers already count as their parameters.
        std::optional<LayerId> layer;
    };

    Value make_derived_constant(std::span<const Value> inputs, const Shape& shape, DataType type) const;
    LayerId append_layer(Layer layer, const Shape& shape);
    LayerId get_or_add_layer(const Value& value);
    static void assign_weights(Layer& layer, Initializer& initializer, double elements);

    std::vector<Initializer> initializers_;
    std::optional<DataType> half_input_type_;
    std::vector<Shape> operand_shapes_;
};

bool is_quantized(DataType type);

}  // namespace layersim::onnx
