// The table of targets and the model's forecasts, for Python.

#pragma once

#include <pybind11/pybind11.h>

namespace despina {

void defineModel(pybind11::module_ &module);

} // namespace despina
