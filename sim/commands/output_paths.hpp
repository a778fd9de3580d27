#pragma once

#include <span>
#include <vector>

#include "sim/scenario/settings.hpp"

namespace layersim {

/// Throws a UsageError if writing `outputs` would replace one another, or a file that `inputs` name. An input may
/// hold several paths, as a sweep's list or a --change does. Outputs with an empty value are skipped.
void check_output_paths(const std::vector<Setting>& outputs, std::span<const Setting> inputs);

}  // namespace layersim
