// The native half of a @jit function: `kernel[grid](...)` is one call of `Launcher::launch`.

#pragma once

#include "python/native/Errors.h"

namespace despina {

/// Adds the class `Launcher`, and `set_observer`.
void defineLauncher(py::module_ &module);

bool areLaunchesObserved();

} // namespace despina
