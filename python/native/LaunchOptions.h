// The keywords that a launch takes besides its kernel's parameters.

#pragma once

#include "jit/Call.h"
#include "python/native/Errors.h"

namespace despina {

/// Too large a value is clamped.
int64_t asIndex(py::handle value);

/// Returns false if `keyword` names no option. `kernel` is for messages.
bool setOption(py::handle keyword, py::handle value, llvm::StringRef kernel, CallOptions &options);

/// The keywords with which another launch would have the same options.
py::dict toKeywords(const CallOptions &options);

} // namespace despina
