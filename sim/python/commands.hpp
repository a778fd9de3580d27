#pragma once

#include <pybind11/pybind11.h>

namespace layersim {

/// Binds Scenario and one function per command.
void bind_commands(pybind11::module_& module);

}  // namespace layersim
