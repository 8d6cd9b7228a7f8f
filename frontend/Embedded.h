// The files of frontend/prelude/, built into the library.

#pragma once

#include <string>

namespace despina::frontend {

/// All of them, as one text.
std::string preludeText();

} // namespace despina::frontend
