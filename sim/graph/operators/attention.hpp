#pragma once

#include <utility>

#include "sim/graph/operator_interface.hpp"
#include "sim/graph/stride_context.hpp"

namespace layersim {

/// Inputs: queries [..., heads, q_len, dim], keys [..., kv_heads, kv_len, dim], values [..., kv_heads, kv_len, v_dim]
/// and an optional mask. Output: [..., heads, q_len, v_dim]. The scenario decides whether it runs fused.
struct AttentionOp {
    bool causal = false;
    std::int64_t window = 0;  ///< Positions that a query attends to; 0 for all.
    std::int64_t cached = 0;  ///< Positions in the KV cache before the keys given.
    bool writes_cache = false;
    bool latent = false;  ///< The KV cache has one vector per position, which is both key and value.
    bool dropout = false;
    bool softcap = false;  ///< The scores pass through a scaled tanh.
    bool sinks = false;    ///< Each head has a learned score that takes part in the softmax.

    static constexpr auto kTypeNames = std::to_array<std::string_view>({"attention"});

    void visit_fields(auto& field) {
        field("causal", causal);
        field("window", window);
        field("cached", cached);
        field("writes_cache", writes_cache);
        field("latent", latent);
        field("dropout", dropout);
        field("softcap", softcap);
        field("sinks", sinks);
    }

    [[nodiscard]] Shape infer_shape(const ShapeContext& context) const {
        const Shape& queries = context.get_input(0);
        const Shape& keys = context.get_input(1);
        const Shape& values = context.get_input(2);
        require_min_rank(queries, 3);
        const std::size_t length_axis = queries.rank() - 2;
        const std::size_t head_axis = length_axis - 1;
        if (keys.rank() != queries.rank() || values.rank() != queries.rank() || keys.back() != queries.back() ||
            keys[length_axis] != values[length_axis] || keys[head_axis] < 1 ||
            queries[head_axis] % keys[head_axis] != 0) {
            throw InputError("query shape {}, key shape {} and value shape {} do not match as heads x length x dim",
                             to_string(queries), to_string(keys), to_string(values));
        }
        if (window < 0 || cached < 0) {
            throw InputError("window is {} and cached is {}, but neither may be negative", window, cached);
        }
        Shape output = queries;
        output.back() = values.back();
        return output;
    }

    /// Fused kernels take any order with the features innermost, and write the heads of a position contiguously.
    static void propagate_strides(StrideContext& context) {
        for (std::size_t index = 0; index < 3; ++index) {
            StridedShape& input = context.inputs[index];
            if (input.strides.back() != 1) input = StridedShape::make_contiguous(input.shape);
        }
        const Shape& shape = context.output.shape;
        if (shape.rank() != 4) return;
        context.output.strides = StridedShape::make_contiguous({shape[0], shape[2], shape[1], shape[3]}).strides;
        std::swap(context.output.strides[1], context.output.strides[2]);
    }
};

}  // namespace layersim
