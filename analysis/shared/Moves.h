// How an op that only moves elements gets them to the threads that want them.
//
// The ops are convert, reshape, permute, slice, concat and gather, with any layouts. Most are
// affine over GF(2): the source index of result element i is `map(i) ^ constant`. The plans, from
// the cheapest: rename registers; shuffle within each warp; exchange whole vectors through shared
// memory; look each element up there.

#pragma once

#include "ir/SharedLayout.h"

#include <variant>

namespace despina {

bool isMove(mlir::Operation *op);

/// From a flat index to the first lane that holds it.
LinearMap laneHolding(const Layout &layout);

/// Where each element of a move's result comes from. Of gathers it is only for `x[i]`
/// (analysis/Picks.h), which it takes for `x[0]`.
class IndexMap {
public:
  explicit IndexMap(mlir::Operation *move);

  struct Source {
    unsigned operand;
    uint32_t index;
  };
  /// For the flat index of an element, which must not be padding.
  Source operator()(uint32_t index) const;

  struct Affine {
    LinearMap map; ///< Each bit goes to a bit of its own.
    uint32_t constant = 0;
    uint32_t operator()(uint32_t index) const { return map(index) ^ constant; }
  };
  const std::optional<Affine> &affine() const { return closedForm; }

private:
  mlir::Operation *move;
  IndexSpace result;
  llvm::SmallVector<IndexSpace, 2> sources;
  std::optional<Affine> closedForm;
};

struct MovePlan {
  /// Every thread already holds what it needs, in registers that are the same for all.
  struct Rename {};

  /// One shuffle for each 32-bit word. A bit that picks a register of the source but a lane of the
  /// result trades places with one that goes the other way: both lanes of such a pair select what
  /// to send, and then where to put what they got. All indices here are the source's.
  struct Shuffle {
    LinearMap packed;   ///< The register bits, on both sides, that share a word.
    LinearMap laneOf;   ///< From an index to the lane that holds it.
    LinearMap traded;   ///< From an index to the register bits for which its lane bits stand.
    LinearMap sends;    ///< From a thread to how it changes the index of the register to send.
    LinearMap asks;     ///< From a thread to how it changes the lane to ask.
    LinearMap receives; ///< From a thread to how it changes the index of what it got.
    /// Whether `asks` is each thread's own lane.
    bool asksItself() const;
  };

  /// The source is written and read back in another layout, in one round for each value of
  /// `roundBits`, with only the elements of `slice`.
  struct Exchange {
    Layout reader; ///< The result's, under the source's indices.
    SharedLayout shared;
    Piece slice;
    uint32_t roundBits;
    uint32_t flip; ///< The reader's thread bits that a reversal complements.
  };

  /// Each operand is written in row-major order, and each result element computes its address.
  struct Lookup {
    struct Part {
      unsigned operand;
      Piece piece;
      SharedLayout shared;
      unsigned offset;
    };
    llvm::SmallVector<llvm::SmallVector<Part, 2>, 1> rounds;
  };

  /// A gather along an axis that one warp holds, which selects among the registers that might be
  /// wanted. If all lanes want the same one, they select before they shuffle.
  struct WarpGather {
    enum { First, Last, Never } shuffles = First;
  };

  static MovePlan of(mlir::Operation *move);
  /// For a `tile.convert` that does not exist yet.
  static MovePlan ofConversion(const Layout &from, const Layout &to, unsigned elementBytes,
                               Target target);

  bool isFree() const { return std::holds_alternative<Rename>(how); }

  std::variant<Rename, Shuffle, Exchange, Lookup, WarpGather> how;
  unsigned scratchBytes = 0;
  /// An estimate of one warp's time, in issue slots and bank cycles, as in `AccessForm::cost`.
  unsigned cost = 0;
  /// For a remark: "with 8 shuffles a thread".
  std::string summary;
};

} // namespace despina
