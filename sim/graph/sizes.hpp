#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "sim/graph/shape.hpp"

namespace layersim {

/// The sizes that a user requests. An absent one keeps the model's value.
struct NetworkSizes {
    std::optional<std::int64_t> batch;
    std::optional<Shape> input;  ///< One sample of the first input.
    std::optional<std::int64_t> seq_len;
    std::vector<std::pair<std::string, std::int64_t>> dims;  ///< Symbolic axes of an ONNX graph.
    bool operator==(const NetworkSizes&) const = default;
};

/// `input` without a leading batch axis of size 1. Throws an InputError unless the result has `sample_rank` axes.
Shape get_sample_shape(const Shape& input, std::size_t sample_rank);

}  // namespace layersim
