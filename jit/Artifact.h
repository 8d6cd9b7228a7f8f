// Everything that compiling one kernel yields, and its form in the disk cache.

#pragma once

#include "target/KernelInfo.h"

#include "llvm/ADT/StringRef.h"

#include <optional>

namespace despina {

struct Artifact {
  std::string ptx;
  KernelInfo info;
  /// What the passes asked about the launch's crowding: see `answerAlike` in ir/Options.h.
  unsigned crowdingQuestions = 0;
};

/// The bytes are read back only by the build of the compiler that wrote them, which is part of
/// every cache key.
std::string serialize(const Artifact &artifact);
std::optional<Artifact> deserialize(llvm::StringRef bytes);

} // namespace despina
