// The loops that visit every piece of a shape, and the choice of those pieces.
//
// A piece gives each thread one full-width access. The innermost axis that is cut is taken in
// parts. For a row that is masked from `n` on, and whose element 5 is the first at a 16-byte
// boundary:
//
//     0      5                                               n                          extent
//     | head | interior: several pieces a trip | rest | tail | dead                     |
//
// The interior and the rest are whole, aligned vectors for which the mask is known to be true, and
// the loads of an interior trip all start before the first is used. In the dead part the mask is
// known to be false, which usually leaves nothing to do. Only the head and the tail, the scraps,
// are under the program's masks: they share one loop, in which each thread takes one element.

#pragma once

#include "analysis/Regularity.h"
#include "passes/tiling/Pieces.h"

namespace despina::tiling {

class Sweep {
public:
  /// `roots` are the tiles, all of one shape, whose pieces the loops will ask for. `accesses` are
  /// the stores or atomics that they will make.
  Sweep(Context &context, const RegularityAnalysis &regularity, mlir::Operation *site,
        mlir::ValueRange roots, llvm::ArrayRef<mlir::Operation *> accesses = {});

  /// A large scan that the roots follow from element by element, and that has no slot yet.
  tile::ScanOp scan() const { return firstScan; }
  /// Makes pieces whole along every axis but one, if they then still suit the threads.
  void preferToCutOnly(unsigned axis);
  /// Makes pieces larger, for loops that pass a barrier in every trip.
  void enlarge() { choosePieces(kEnlargement); }
  bool isCut(unsigned axis) const { return sizes[axis] != shape[axis]; }
  /// The cut axis whose pieces lie nearest each other in memory.
  unsigned innerAxis() const;
  /// The type of a piece.
  mlir::RankedTensorType tileOf(mlir::Type element) const {
    return Window::whole(sizes).tileOf(element);
  }

  /// Loops over every cut axis but `inner`, which the windows leave whole.
  Values acrossOthers(unsigned inner, mlir::ValueRange carried,
                      llvm::function_ref<Values(const Window &, mlir::ValueRange)> body);

  /// `isFirst` is a scalar boolean, or null in the loops that never come first.
  using Body = llvm::function_ref<Values(Pieces &, mlir::ValueRange carried, mlir::Value isFirst)>;
  struct Order {
    /// Whether the first piece must have no element that the tile lacks.
    bool startsFull = false;
    /// If given, is offered the dead part as one element along the axis, and how many (perhaps
    /// none) are like it. It says whether it took them; if not, a loop visits them.
    llvm::function_ref<bool(Pieces &, mlir::Value count)> takeDead;
    /// Makes the carried values suit pieces that are `factor` times shorter, for the scraps.
    llvm::function_ref<Values(mlir::ValueRange, int64_t factor)> narrow;
  };
  /// Visits the pieces along an axis in whichever order is fastest.
  Values along(unsigned axis, const Window &outer, mlir::ValueRange carried, Body body,
               Order order);
  /// Visits them from the first or from the last, and only as far as the accesses' masks reach.
  Values inOrder(unsigned axis, bool backward, const Window &outer, mlir::ValueRange carried,
                 Body body);

  /// Tells the user what the loops are.
  void report() const;

  Builder builder;

private:
  static constexpr int64_t kEnlargement = 4;

  struct Limits {
    llvm::SmallVector<std::pair<mlir::Value, unsigned>> comparisons;
    /// Each comparison holds below `least` and fails from `most` on. Both are in [0, extent].
    mlir::Value least, most;
    /// Where there is one comparison, the low bits that are zero in its limit.
    unsigned zeros = 0;
  };

  void explore(mlir::ValueRange roots);
  void choosePieces(int64_t scale);
  Limits limitsAlong(unsigned axis, llvm::ArrayRef<mlir::Operation *> masked);
  mlir::Value unalignedHead(unsigned axis, Values &aligned);
  Values across(llvm::ArrayRef<unsigned> axes, const Window &window, mlir::ValueRange carried,
                llvm::function_ref<Values(const Window &, mlir::ValueRange)> body);

  Context &context;
  const RegularityAnalysis &regularity;
  AffineAnalysis affine;
  mlir::Operation *site;
  llvm::ArrayRef<int64_t> shape;
  /// The accesses whose tiles have the roots' coordinates. The loops' own come first.
  llvm::SmallVector<mlir::Operation *> accesses;
  size_t numWrites;
  tile::ScanOp firstScan;
  bool hasDot = false, isShifted = false;
  /// Elements in a full-width access of the narrowest type.
  int64_t vector = 4;
  /// The axes, the contiguous one first.
  llvm::SmallVector<unsigned> order;
  llvm::SmallVector<int64_t> sizes;
  /// Where the current window starts along the axes of the enclosing loops.
  Values starts;
};

} // namespace despina::tiling
