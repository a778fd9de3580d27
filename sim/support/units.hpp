#pragma once

#include <cstddef>

namespace layersim {

constexpr std::size_t kKiB = 1024;
constexpr std::size_t kMiB = 1024 * kKiB;
constexpr std::size_t kGiB = 1024 * kMiB;

constexpr double kUsPerNs = 1e-3;
constexpr double kUsPerMs = 1e3;
constexpr double kUsPerSecond = 1e6;

}  // namespace layersim
