// The native half of `despina compile`: one kernel of a file, compiled for a signature.

#pragma once

#include "python/native/Errors.h"

namespace despina {

/// Adds the class `Standalone`.
void defineAheadOfTime(py::module_ &module);

} // namespace despina
