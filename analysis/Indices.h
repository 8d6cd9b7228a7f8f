// Which 32-bit integers are indices of a large array, and so must be exact.
//
//     at = pid * 1024 + arange(0, 1024)        an index: it is added to the array's address
//     (pid + 1) * 1024 < n                     indices: made of one, and compared with one
//     load(rows + at) * pitch                  an index if it is added to that address, else data
//     load(keys + at) * 1000003 % slots        data, which wraps: `%` hides it from any address
//     at * 1000003 % slots                     doubtful: an index or a hash
//
// So an index is what reaches the array's address, or a test that guards its access, by signed
// arithmetic; and what is made from an index without any data. A product is doubtful when its other
// factor is no power of two, no tile's extent, and has no part in any such address.

#pragma once

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/SetVector.h"

namespace despina {

/// Values that have one type, and the operands from which they are made: the results of an
/// arithmetic op or a move, a loop's counter, a junction, or an extremum's partial results.
struct Family {
  llvm::SmallVector<mlir::Value, 2> values;
  llvm::SmallVector<mlir::OpOperand *, 3> sources;

  /// None for an integer that is not made from others by signed arithmetic.
  static std::optional<Family> of(mlir::Value integers);
};

class Indices {
public:
  enum class Kind : uint8_t {
    Plain, ///< From arguments, ids, ranges and constants that have nothing to do with the array.
    Index,
    Doubtful,
    Data, ///< From memory, or from bits.
  };

  explicit Indices(mlir::func::FuncOp kernel);

  Kind kindOf(mlir::Value integers) const { return kinds.lookup(integers); }
  /// Every signed integer of 32 or 64 bits, in the kernel's order.
  llvm::ArrayRef<mlir::Value> integers() const { return all; }

private:
  void findGuards(mlir::Value condition);
  void addIndex(mlir::Value integers);
  void addGuarding(mlir::Value integers);
  void classify();
  Kind derive(mlir::Value value) const;
  bool isKnownFactor(mlir::Value factor) const;

  llvm::SmallVector<mlir::Value> all;
  /// The conditions and the loop bounds on which an access of a large array depends.
  llvm::SetVector<mlir::Value> guards;
  llvm::DenseSet<mlir::Value> indices;
  llvm::DenseSet<int64_t> factors;
  llvm::DenseMap<mlir::Value, Kind> kinds;
};

} // namespace despina
