#pragma once

#include "models/plan.hpp"

namespace layersim {

/// Adds the kernels that turn `rows` x `columns` 16-bit activations into 8-bit ones: one pass finds the scale, and a
/// second applies it. FP4 needs only the second.
void add_quantization_kernels(Plan& plan, double rows, double columns, const Operator& op, const Device& device);

}  // namespace layersim
