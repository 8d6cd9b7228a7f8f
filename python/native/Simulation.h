// Runs a launch on the simulator, with the settings that despina/_simulation.py holds.

#pragma once

#include "jit/CompiledKernel.h"
#include "python/native/Errors.h"

namespace despina {

/// `compiled` is Python's object for `code`. With `counts`, returns the counters of each line.
py::object simulate(const CompiledKernel &code, py::handle compiled, const Call &call,
                    decltype(SimulatorOptions::views) views = {}, bool counts = false);

} // namespace despina
