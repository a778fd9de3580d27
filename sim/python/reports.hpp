#pragma once

#include <pybind11/pybind11.h>

namespace layersim {

/// Binds Report: the output formats, and the data as the Python objects that its JSON would parse to.
void bind_reports(pybind11::module_& module);

}  // namespace layersim
