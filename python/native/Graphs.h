// The graph compiler, for despina.torch.

#pragma once

#include <pybind11/pybind11.h>

namespace despina {

void defineGraphs(pybind11::module_ &module);

} // namespace despina
