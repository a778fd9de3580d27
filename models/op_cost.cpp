#include "models/op_cost.hpp"

#include <algorithm>

namespace layersim {
namespace {

OpCost count_descriptor(const Elementwise& elementwise, const Operator& /*op*/) {
    return {elementwise.elements * elementwise.flops_per_element, elementwise.read_bytes, 0, elementwise.write_bytes,
            elementwise.in_place};
}

OpCost count_descriptor(const Convolution& conv, const Operator& op) {
    const double element_bytes = get_element_bytes(op.type);
    const double weights = conv.filters * conv.channels / conv.groups * conv.window.filter_taps();
    const double flops = 2 * conv.batch * conv.window.output_pixels() * weights;
    const double x_bytes = conv.batch * conv.channels * conv.window.input_pixels() * element_bytes;
    const double y_bytes = conv.batch * conv.filters * conv.window.output_pixels() * element_bytes;
    if (op.pass == Pass::backward_filter) return {flops, x_bytes + y_bytes, 0, weights * element_bytes};
    if (op.pass == Pass::backward_data) return {flops, y_bytes, weights * element_bytes, x_bytes};
    return {flops, x_bytes, weights * element_bytes, y_bytes};
}

OpCost count_descriptor(const Matmul& matmul, const Operator& op) {
    const double element_bytes = get_element_bytes(op.type);
    const double a_bytes = matmul.batch * matmul.m * matmul.k * element_bytes;
    const double b_bytes = matmul.batch * matmul.k * matmul.n * get_element_bytes(matmul.weight_type.value_or(op.type));
    return {.flops = 2 * matmul.batch * matmul.m * matmul.n * matmul.k,
            .input_bytes = a_bytes + (matmul.b_is_weight ? 0 : b_bytes),
            .weight_bytes = (matmul.b_is_weight ? b_bytes : 0) + (matmul.bias ? matmul.n * element_bytes : 0),
            .output_bytes = matmul.batch * matmul.m * matmul.n * element_bytes};
}

OpCost count_descriptor(const Attention& attention, const Operator& op) {
    const double element_bytes = get_element_bytes(op.type);
    const double queries = attention.batch * attention.heads * attention.q_len;
    const double visible_positions =
        attention.window > 0 ? std::min(attention.kv_len, attention.window + attention.q_len - 1) : attention.kv_len;
    const double kv_bytes =
        attention.batch * attention.kv_heads * visible_positions * get_kv_bytes_per_position(attention, op.type);
    const double flops = 2 * attention.batch * attention.heads * count_attended_pairs(attention) *
                         (attention.head_dim + attention.value_dim);
    const double q_bytes = queries * attention.head_dim * element_bytes;
    const double out_bytes = queries * attention.value_dim * element_bytes;
    if (op.pass != Pass::forward) return {2 * flops, q_bytes + kv_bytes + 2 * out_bytes, 0, q_bytes + kv_bytes};
    const bool cached = attention.kv_len > attention.q_len && attention.causal;
    return {flops, q_bytes + (cached ? 0 : kv_bytes), cached ? kv_bytes : 0, out_bytes};
}

double get_flops_per_element(Normalization::Kind kind) {
    using enum Normalization::Kind;
    switch (kind) {
        case batch_inference: return 2;  // scale and shift
        case rms: return 4;              // square, sum, and two scalings
        case softmax: return 5;          // maximum, subtract, exponential, sum, divide
        default: return 7;               // mean, variance, normalize, scale and shift
    }
}

OpCost count_descriptor(const Normalization& norm, const Operator& op) {
    const double elements = norm.outer * norm.extent * norm.inner;
    const double bytes = elements * get_element_bytes(op.type);
    const double operands = op.pass == Pass::forward ? 1 : 2;
    return {operands * elements * get_flops_per_element(norm.kind), operands * bytes, 0, bytes};
}

OpCost count_descriptor(const Reduction& reduction, const Operator& op) {
    const double outputs = reduction.outer * reduction.inner;
    const double element_bytes = get_element_bytes(op.type);
    return {outputs * reduction.extent, outputs * reduction.extent * element_bytes, 0, outputs * element_bytes};
}

OpCost count_descriptor(const Pooling& pool, const Operator& op) {
    const double planes = pool.batch * pool.channels;
    const double flops = planes * pool.window.output_pixels() * pool.window.filter_taps();
    const double x_bytes = planes * pool.window.input_pixels() * get_element_bytes(op.type);
    const double y_bytes = planes * pool.window.output_pixels() * get_element_bytes(op.type);
    return op.pass == Pass::forward ? OpCost{flops, x_bytes, 0, y_bytes} : OpCost{flops, y_bytes, 0, x_bytes};
}

OpCost count_descriptor(const Collective& collective, const Operator& /*op*/) {
    using enum Collective::Kind;
    const double shard_bytes = collective.bytes / collective.gpus;
    return {0, collective.kind == all_gather ? shard_bytes : collective.bytes, 0,
            collective.kind == reduce_scatter ? shard_bytes : collective.bytes};
}

}  // namespace

double count_attended_pairs(const Attention& attention) {
    const double window = attention.window > 0 ? std::min(attention.window, attention.kv_len) : attention.kv_len;
    if (!attention.causal) return attention.q_len * window;
    // The query at position p sees min(p, window) keys: an arithmetic series, then a constant.
    const double first = std::max(1.0, attention.kv_len - attention.q_len + 1);
    const double ramp_queries = std::clamp(window - first + 1, 0.0, attention.q_len);
    return ramp_queries * (first + (ramp_queries - 1) / 2) + (attention.q_len - ramp_queries) * window;
}

OpCost compute_op_cost(const Operator& op) {
    OpCost cost = std::visit([&](const auto& elementwise) { return count_descriptor(elementwise, op); }, op.descriptor);
    cost.flops += op.epilogue.flops;
    cost.input_bytes += op.epilogue.read_bytes;
    return cost;
}

}  // namespace layersim
