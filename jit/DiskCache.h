// Files that outlive the process and are shared by all processes: compiled kernels, and the
// autotuner's choices. The cache can only save time. An entry that is damaged reads as absent, and
// one that cannot be written is dropped.

#pragma once

#include "llvm/ADT/StringRef.h"

#include <cstdint>
#include <optional>
#include <string>

namespace despina {

class DiskCache {
public:
  /// An empty `directory` makes a cache that holds nothing.
  DiskCache(std::string directory, uint64_t maxBytes)
      : directory(std::move(directory)), maxBytes(maxBytes) {}

  /// A file name for everything in `description` together with this build of the compiler.
  static std::string keyFor(llvm::StringRef description);

  std::optional<std::string> read(llvm::StringRef key) const;
  /// Readers see the whole entry or none of it.
  void write(llvm::StringRef key, llvm::StringRef contents) const;

  const std::string directory;
  const uint64_t maxBytes;

private:
  std::string pathOf(llvm::StringRef key) const;
  void evictLeastRecentlyUsed() const;
};

} // namespace despina
