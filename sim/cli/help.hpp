#pragma once

#include <string>

#include "sim/cli/command.hpp"
#include "sim/report/render.hpp"

namespace layersim {

std::string render_program_help(const TextStyle& style);
std::string render_command_help(const Command& command, const TextStyle& style);

}  // namespace layersim
