#pragma once

#include <utility>

#include "sim/graph/operator_interface.hpp"
#include "sim/graph/stride_context.hpp"

namespace layersim {

/// The matrix product of the first two inputs, broadcast as in NumPy. A third input is added to it.
struct MatmulOp {
    bool trans_a = false;  ///< Swaps the last two axes of the first input.
    bool trans_b = false;

    static constexpr auto kTypeNames = std::to_array<std::string_view>({"matmul"});

    void visit_fields(auto& field) {
        field("trans_a", trans_a);
        field("trans_b", trans_b);
    }

    /// An operand as a batch of matrices. A vector is one row or one column.
    struct MatrixBatch {
        Shape batch_shape;
        std::int64_t rows = 1;
        std::int64_t columns = 1;

        MatrixBatch(const Shape& shape, bool transposed, bool vector_is_row) {
            require_min_rank(shape, 1);
            if (shape.rank() == 1) {
                (vector_is_row ? columns : rows) = shape[0];
                return;
            }
            batch_shape = Shape(std::span(shape.begin(), shape.rank() - 2));
            rows = shape[shape.rank() - 2];
            columns = shape.back();
            if (transposed) std::swap(rows, columns);
        }
    };

    [[nodiscard]] Shape infer_shape(const ShapeContext& context) const {
        const MatrixBatch a(context.get_input(0), trans_a, true);
        const MatrixBatch b(context.get_input(1), trans_b, false);
        if (a.columns != b.rows) {
            throw InputError("cannot multiply input shapes {} and {}: the inner dimensions are {} and {}",
                             to_string(context.get_input(0)), to_string(context.get_input(1)), a.columns, b.rows);
        }
        Shape output = broadcast_shapes(a.batch_shape, b.batch_shape);
        if (context.get_input(0).rank() > 1) output.push_back(a.rows);
        if (context.get_input(1).rank() > 1) output.push_back(b.columns);
        return output;
    }

    static void propagate_strides(StrideContext& context) {
        StridedShape& a = context.inputs[0];
        StridedShape& b = context.inputs[1];
        a = b.shape.rank() <= 2 ? make_viewable_as_rows(a) : make_viewable_as_matrices(a);
        b = make_viewable_as_matrices(b);
    }

private:
    /// cuBLAS takes one batch stride, and a unit stride along rows or columns.
    static StridedShape make_viewable_as_matrices(const StridedShape& tensor) {
        const Shape& shape = tensor.shape;
        const std::size_t rank = shape.rank();
        if (rank < 2) return tensor;
        if (tensor.strides[rank - 1] != 1 && tensor.strides[rank - 2] != 1) return StridedShape::make_contiguous(shape);
        const auto matrix_count = static_cast<std::int64_t>(shape.elements(0, rank - 2));
        return make_viewable(tensor, {matrix_count, shape[rank - 2], shape[rank - 1]});
    }
};

}  // namespace layersim
