#include "sim/walk/decode_quadrature.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace layersim {
namespace {

/// Over one panel the cache grows at most this many times.
constexpr double kPanelGrowth = 4;
/// Attention over fewer positions takes about the same time.
constexpr double kMinPanelSize = 256;

}  // namespace

StaticVector<QuadratureNode, kMaxQuadratureNodes> compute_decode_quadrature(double cached_tokens, double steps,
                                                                            double window) {
    StaticVector<QuadratureNode, kMaxQuadratureNodes> nodes;
    const double end = cached_tokens + steps;
    for (double first = cached_tokens; first < end;) {
        double panel_end = std::min(end, std::max(first * kPanelGrowth, first + kMinPanelSize));
        if (first < window) panel_end = std::min(panel_end, window);
        const double size = panel_end - first;
        const double margin = std::floor(size * (1 - std::numbers::inv_sqrt3) / 2);
        nodes.push_back({first + margin, size > 1 ? size / 2 : 1});
        if (size > 1) nodes.push_back({panel_end - 1 - margin, size / 2});
        first = panel_end;
    }
    return nodes;
}

}  // namespace layersim
