// Asks again, at each launch, the questions on whose answers compiled code rests. The questions are
// `Guards` of despina/_guards.py.

#pragma once

#include "python/native/Errors.h"

namespace despina {

/// Whether each of the `guards` meets the very objects that it knows, and equal numbers and
/// strings. `roots` are the objects among the launch's constants.
bool areUnchanged(const py::list &guards, llvm::ArrayRef<py::object> roots);

/// Says what has changed, unless other objects have taken the place of the known ones and answer
/// alike. Then `guards` come to know those.
std::optional<std::string> findChange(py::list &guards, llvm::ArrayRef<py::object> roots);

py::tuple toTuple(llvm::ArrayRef<py::object> objects);

} // namespace despina
