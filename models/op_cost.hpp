#pragma once

#include "models/operator.hpp"

namespace layersim {

/// What the mathematics needs, on any device. A multiply-add is 2 FLOPs.
struct OpCost {
    double flops = 0;
    double input_bytes = 0;   ///< Read, weights aside.
    double weight_bytes = 0;  ///< Read: weights, and the cache of an attention that decodes.
    double output_bytes = 0;
    bool in_place = false;  ///< The output overwrites an input.

    [[nodiscard]] double bytes() const { return input_bytes + weight_bytes + output_bytes; }
};

// Operations for each element of the functions that both networks and operator tables name. An add takes one.
constexpr int kDivisionFlops = 4;
constexpr int kTanhFlops = 6;
constexpr int kGeluFlops = 10;
constexpr int kRopeFlops = 3;
constexpr int kGatedActivationFlops = 6;

OpCost compute_op_cost(const Operator& op);

/// Pairs of a query and a key that one head of one sequence scores.
double count_attended_pairs(const Attention& attention);

/// The bytes that the cache holds for one position of one key-value head.
inline double get_kv_bytes_per_position(const Attention& attention, DataType type) {
    return attention.kv_elements_per_position() * get_element_bytes(attention.cache_type.value_or(type));
}

}  // namespace layersim
