// Gives each owner of shared memory an offset, reusing bytes between live ranges.

#pragma once

#include "analysis/shared/SharedUses.h"
#include "ir/Options.h"

namespace despina {

struct SharedPlacement {
  struct Entry {
    mlir::Operation *owner;
    Footprint footprint;
    unsigned first, last; ///< The live range, as positions in the kernel's text.
    unsigned offset = 0;
    unsigned end() const { return offset + footprint.bytes; }
  };

  /// As if the `absent` ops had no bytes of their own.
  explicit SharedPlacement(mlir::ModuleOp module,
                           const llvm::DenseSet<mlir::Operation *> &absent = {});

  /// The most bytes that are live together anywhere in an op.
  unsigned peakDuring(mlir::Operation *op) const;

  llvm::SmallVector<Entry> entries;
  unsigned bytes = 0;

private:
  void extend(Entry &entry, mlir::Operation *user) const;
  void pack(unsigned privateUpTo);

  llvm::DenseMap<mlir::Operation *, std::pair<unsigned, unsigned>> spans;
};

} // namespace despina
