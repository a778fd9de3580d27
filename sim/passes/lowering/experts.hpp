#pragma once

#include <algorithm>
#include <cmath>

#include "sim/passes/lowering/linear.hpp"
#include "sim/passes/lowering_context.hpp"

namespace layersim::lowering {

/// The expected number of experts that get a token, where each token selects `top_k` uniformly at random.
inline double count_active_experts(const ExpertsOp& op, double token_count) {
    const auto expert_count = static_cast<double>(op.experts);
    const double idle_probability = std::pow(1 - static_cast<double>(op.top_k) / expert_count, token_count);
    return std::max(1.0, std::round(expert_count * (1 - idle_probability)));
}

inline TensorId lower(const ExpertsOp& op, LoweringContext& context) {
    const double row_count = context.output_shape().elements(0, context.output_shape().rank() - 1);
    const double active_experts = count_active_experts(op, row_count / static_cast<double>(op.top_k));
    const Matmul matmul{.batch = active_experts,
                        .m = ceil_div(row_count, active_experts),
                        .n = static_cast<double>(op.out_features),
                        .k = static_cast<double>(op.in_features)};
    const TensorId output = add_projection(context, matmul);
    context.program.instructions.back().flops = 2 * row_count * matmul.n * matmul.k;
    return output;
}

}  // namespace layersim::lowering
