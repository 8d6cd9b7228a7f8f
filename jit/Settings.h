// The environment variables that shape compilation, Despina's own and some of Triton's. They may
// change while a process runs: each launch looks at them.

#pragma once

#include "ir/Options.h"
#include "jit/DiskCache.h"

#include "llvm/Support/Error.h"

namespace despina {

struct Settings {
  static llvm::Expected<Settings> read();
  /// Appends every DESPINA_* and TRITON_* variable as it stands, in one quick pass over the
  /// environment.
  static void appendTo(llvm::SmallVectorImpl<char> &key);

  std::optional<Target> target;      ///< DESPINA_ARCH
  std::optional<Crowding> crowding;  ///< DESPINA_CROWDING
  std::vector<std::string> disabled; ///< DESPINA_DISABLE
  std::optional<bool> tf32ByDefault; ///< DESPINA_F32_DOT, or else TRITON_F32_DEFAULT
  bool verify = false;               ///< DESPINA_VERIFY
  bool debug = false;                ///< TRITON_DEBUG
  bool fuseByDefault = true;         ///< TRITON_DEFAULT_FP_FUSION
  bool neverFuse = false;            ///< TRITON_FORCE_DISABLE_FP_FUSION
  bool alwaysCompile = false;        ///< TRITON_ALWAYS_COMPILE
  DiskCache cache;                   ///< DESPINA_CACHE_DIR and DESPINA_CACHE_MB
};

} // namespace despina
