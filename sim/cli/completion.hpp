#pragma once

#include <span>
#include <string>

namespace layersim {

/// `sim completion SHELL` gives a script. The script calls `sim completion --line LINE` for the candidates of the
/// line's last word, one a line; where there are none, the shell offers files.
std::string run_completion(std::span<const std::string> args);

}  // namespace layersim
