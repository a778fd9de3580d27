#pragma once

#include <cstdint>

#include "sim/support/static_vector.hpp"

namespace layersim {

/// A decoding step that stands for `steps` of them.
struct QuadratureNode {
    double cached_tokens = 0;
    double steps = 0;
};

/// Enough for 2^53 tokens.
constexpr std::size_t kMaxQuadratureNodes = 64;

/// A few steps whose weighted times add up to those of all `steps`, the first of which finds `cached_tokens` in the
/// cache. A step's time is smooth in the cache's length, but for a kink at the `window` (0 for none), so this is
/// two-point Gaussian quadrature on either side of it. It is exact where the time is linear.
StaticVector<QuadratureNode, kMaxQuadratureNodes> compute_decode_quadrature(double cached_tokens, double steps,
                                                                            double window);

}  // namespace layersim
