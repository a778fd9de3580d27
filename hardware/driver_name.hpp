#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace layersim {

/// The id or alias of which `name` is probably a typo; nothing where it may be another GPU.
std::optional<std::string> suggest_gpu_name(std::string_view name);

}  // namespace layersim
