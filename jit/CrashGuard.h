// Keeps a fault in the compiler or the simulator from ending the user's process.

#pragma once

#include "llvm/ADT/STLFunctionalExtras.h"

#include <optional>
#include <string>

namespace despina {

/// Runs `work`. If it crashes, or meets one of LLVM's fatal errors, it is abandoned where it
/// stands, with no destructor run, and the result says what happened.
std::optional<std::string> runGuarded(llvm::function_ref<void()> work);

} // namespace despina
