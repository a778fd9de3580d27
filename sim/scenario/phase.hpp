#pragma once

#include <cstdint>

namespace layersim {

/// One pass over whole sequences, or one of the two parts of a generation.
enum class Phase : std::uint8_t { step, prefill, decode };

}  // namespace layersim
