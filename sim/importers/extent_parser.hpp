#pragma once

#include <functional>
#include <string_view>

#include "sim/graph/shape.hpp"

namespace layersim {

/// Parses a sum of products of integers and symbols, such as "12*batch*seq_len+1". Throws an InputError if the result
/// overflows or is not linear in the batch size.
Extent parse_extent(std::string_view text, const std::function<Extent(std::string_view)>& resolve_symbol);

}  // namespace layersim
