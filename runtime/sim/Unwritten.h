// Finds results that depend on memory which nothing has written.
//
// Whoever allocates such memory fills it with `unwrittenWord`. To load it is no fault: kernels read
// padding and then select it away. So a launch that loaded some is run again with other values in
// its place. The simulator is deterministic, so any result that differs depends on them.

#pragma once

#include "runtime/sim/Memory.h"

#include "llvm/ADT/MapVector.h"

namespace despina::sim {

class UnwrittenMemory {
public:
  /// Remembers the arrays as they are before `grid` runs.
  explicit UnwrittenMemory(const Grid &grid);

  void noteLoad(const Warp &warp, unsigned lane, const Place &place, uint64_t bytes);

  /// Call this when the grid has run. `runAgain` repeats the launch in silence, and says whether it
  /// came to its end. The arrays are left as the first run left them.
  std::optional<KernelFault> findDependence(llvm::function_ref<bool()> runAgain);

  /// For a fault of another kind, which such a load may have caused.
  std::string describeLoads(size_t first = 0) const;

private:
  using Bytes = std::vector<uint8_t>;
  struct Array {
    const Region &region;
    Bytes before, after;
    bool wasLoaded = false;
  };
  struct Load {
    std::string asFault, asNote;
  };

  std::optional<std::string> runWithOtherValues(bool areLow, llvm::function_ref<bool()> runAgain);

  const Grid &grid;
  std::vector<Array> arrays;
  llvm::MapVector<std::pair<unsigned, unsigned>, Load> loads; ///< The first of each source line.
};

} // namespace despina::sim
