// Partial results of a reduction or a scan, and the ways in which threads put them together.
//
// A partial result has one value for each source. One that covers nothing, such as padding, holds
// the combiner's identity if we know it. Otherwise each has a validity bit as one more value.

#pragma once

#include "analysis/shared/Exchanges.h"
#include "codegen/Emitter.h"

namespace despina {

using Partial = llvm::SmallVector<llvm::Value *, 3>;

class Combiner {
public:
  /// Of a `tile.reduce` or a `tile.scan`.
  Combiner(Emitter &e, mlir::Operation *op);

  /// The sources' elements in a register, or nothing where `isReal` is false.
  Partial take(unsigned reg, llvm::Value *isReal);
  Partial nothing();
  void defineResults(unsigned reg, const Partial &partial);

  Partial combine(const Partial &earlier, const Partial &later);
  Partial select(llvm::Value *condition, const Partial &yes, const Partial &no);
  Partial shuffleXor(const Partial &partial, unsigned laneBit);
  /// Combines the results of two lanes into the same bits in both.
  Partial combineCopies(const Partial &own, const Partial &other, llvm::Value *ownIsEarlier);

  /// If each source is combined on its own by one op whose identity we know, those ops.
  llvm::ArrayRef<mlir::Operation *> knownOps() const { return ops; }

private:
  Emitter &e;
  mlir::Operation *op;
  llvm::SmallVector<mlir::Operation *, 2> ops;
  Partial identity;
};

/// Writes and reads the tables of an Exchange. The caller puts a barrier in between.
class ExchangeTables {
public:
  ExchangeTables(Emitter &e, mlir::Operation *op, const Exchange &plan);

  /// Leaves this warp's result for item number `item + moreItems`, where the latter may be null.
  /// The threads in which `idleBits` are zero write it. Across `copyBits`, which are among those,
  /// lanes hold the same partial result and can help.
  void write(const Partial &partial, unsigned item, llvm::Value *moreItems, uint32_t idleBits,
             uint32_t copyBits = 0);
  /// The results for an item of `count` warps, from number `firstWarp` or, if that is null, 0.
  llvm::SmallVector<Partial> read(unsigned item, llvm::Value *firstWarp, unsigned count);

  /// This warp's number among those that exchange.
  llvm::Value *ownWarp();
  /// How many warps' results lie side by side. `read` takes multiples of it.
  unsigned run() const { return adjacent; }

private:
  llvm::Value *address(unsigned table, unsigned item, unsigned warp, llvm::Value *slots);
  llvm::Value *slotOfWarp(llvm::Value *warp);

  Emitter &e;
  mlir::Operation *op;
  const Exchange &plan;
  unsigned adjacent;
  Partial written; ///< An example, for its types and its constant validity.
};

/// The map that packs some bits of a number together, keeping their order.
LinearMap gatherBits(uint32_t bits);

} // namespace despina
