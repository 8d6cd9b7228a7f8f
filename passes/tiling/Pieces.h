// Computes a piece of a large tile on demand, by asking for the pieces of its operands.
//
// A large tile never exists. The op that defines it only says how to compute any window of it: an
// `arange` gives the window's coordinates, arithmetic asks for the same window of its operands, a
// transpose for the transposed one, a load reads again, and a dot loops along K. What cannot be
// computed again, or should not be, is written once to scratch memory and read from there.

#pragma once

#include "passes/tiling/Capacity.h"
#include "passes/tiling/Rereads.h"
#include "passes/tiling/Storage.h"

#include "llvm/ADT/MapVector.h"

namespace despina::tiling {

/// What all the loops of one kernel share.
struct Context {
  Context(mlir::func::FuncOp kernel, const Capacity &capacity, Storage storage)
      : capacity(capacity), storage(storage), rereads(kernel) {}

  /// The slot of a tile. A new one is filled where the tile is defined: at once if the tile exists
  /// in registers, and otherwise by a loop, for which it waits in `unfilled`.
  Slot slotOf(mlir::Value tile, llvm::StringRef reason);
  /// Whether the op has a rule that gives a window of its result.
  bool canCompute(mlir::Operation *op) const;
  /// Whether computing a window of a tile asks for shifted windows of others.
  bool shiftsWindows(mlir::Value tile);

  Capacity capacity;
  Storage storage;
  Rereads rereads;
  llvm::DenseMap<mlir::Value, Slot> slots;
  llvm::DenseMap<mlir::Value, bool> shifting;
  Values unfilled;
  /// The loads that were made of each of the program's, with the ops that their loops stand for.
  llvm::MapVector<mlir::Operation *, llvm::SmallVector<std::pair<mlir::Operation *, tile::LoadOp>>>
      reads;
  /// The ops whose loops have computed each tile.
  llvm::DenseMap<mlir::Value, llvm::SmallPtrSet<mlir::Operation *, 4>> computedAt;
};

/// What a loop knows about its own window.
struct WindowFacts {
  /// Comparisons that are `answer` for all the coordinates along `axis`, each with the axis of its
  /// own that those coordinates are on.
  llvm::ArrayRef<std::pair<mlir::Value, unsigned>> decided;
  bool answer = true;
  /// Pointer tiles whose runs along `axis` start at multiples of 16 bytes.
  llvm::ArrayRef<mlir::Value> aligned;
  unsigned axis = 0;
};

/// The pieces made in one trip of a loop, which covers `window` of the tiles of the op `site`.
class Pieces {
public:
  Pieces(Context &context, Builder &builder, mlir::Operation *site, Window window,
         WindowFacts facts = {})
      : window(std::move(window)), context(context), builder(builder), site(site), facts(facts) {}

  /// Null and scalars stay as they are.
  mlir::Value of(mlir::Value tile) { return of(tile, window); }
  Values of(mlir::ValueRange tiles);
  /// A piece of the site's own result, which the loop is to fill in.
  mlir::Value compute(mlir::Value result) { return compute(result, window); }
  void define(mlir::Value tile, mlir::Value piece) { known[tile].emplace_back(window, piece); }

  const Window window;

private:
  mlir::Value of(mlir::Value tile, const Window &part);
  /// Why a tile should come from scratch memory, or nothing.
  llvm::StringRef reasonToKeep(mlir::Value tile, const Window &part);
  mlir::Value compute(mlir::Value tile, const Window &part);
  mlir::Value computeElementwise(mlir::OpResult result, const Window &part);
  mlir::Value compute(tile::LoadOp load, const Window &part);
  mlir::Value compute(tile::ReshapeOp reshape, const Window &part);
  mlir::Value compute(tile::ConcatOp concat, const Window &part);
  mlir::Value compute(tile::DotOp dot, const Window &part);

  Context &context;
  Builder &builder;
  mlir::Operation *site;
  WindowFacts facts;
  /// Whether other trips will ask for the same elements again: under a broadcast or a dot.
  bool isRepeated = false;
  unsigned depth = 0;
  llvm::DenseMap<mlir::Value, llvm::SmallVector<std::pair<Window, mlir::Value>, 1>> known;
};

} // namespace despina::tiling
