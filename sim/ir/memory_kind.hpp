#pragma once

#include <array>
#include <cstdint>

#include "sim/support/names.hpp"

namespace layersim {

/// `gradients` are those of the weights. The gradients of activations count as `activations`.
enum class MemoryKind : std::uint8_t { weights, activations, gradients, optimizer, workspace, cache };
constexpr std::size_t kMemoryKindCount = 6;

inline Names get_names(MemoryKind /*kind*/) {
    static constexpr std::array<std::string_view, kMemoryKindCount> kNames{"weights",   "activations", "gradients",
                                                                           "optimizer", "workspace",   "cache"};
    return kNames;
}

}  // namespace layersim
