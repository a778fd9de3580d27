#pragma once

#include <cstdint>
#include <span>

#include "sim/graph/layer.hpp"

namespace layersim {

/// The layer's output shape. `shapes` is indexed by its inputs. Throws an InputError if the layer is invalid.
Shape infer_shape(const Layer& layer, std::span<const Shape> shapes, std::int64_t batch);

}  // namespace layersim
