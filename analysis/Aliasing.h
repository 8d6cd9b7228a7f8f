// Which accesses to global memory may touch the same element.
//
// A pointer comes from one of the kernel's arguments, from a `tile.scratch`, or from an integer,
// which may be the address of anything but scratch memory. Arguments overlap only within an alias
// group. Everything here works with or without layouts.

#pragma once

#include "analysis/Affine.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace despina {

/// What an op does to the memory that pointers reach.
struct Access {
  /// A pointer, a tile of pointers or a view. Null when the op may touch anything: impure assembly.
  mlir::Value pointers;
  mlir::Value mask;
  bool reads = false, writes = false;

  /// Of a load, store, atomic, asynchronous copy or impure assembly.
  static std::optional<Access> of(mlir::Operation *op);
};

/// Whether an op is an atomic with that side of its memory order.
bool acquires(mlir::Operation *op);
bool releases(mlir::Operation *op);

struct Origins {
  /// The kernel's arguments and the results of `tile.scratch` that the pointers may come from.
  llvm::SmallVector<mlir::Value, 1> roots;
  /// Whether they may also come from an integer or from memory.
  bool isUnknown = false;
};

/// Whether pointers in the kernel around an op may lead into an array that 32-bit offsets could
/// overrun.
bool isLargeArray(mlir::Operation *op, const Origins &origins);

/// Answers on demand and remembers, so make a new one after erasing ops or adding writes.
class Aliasing {
public:
  explicit Aliasing(mlir::func::FuncOp kernel) : kernel(kernel) {}

  /// Of a pointer, a tile of pointers or a view. A null value has unknown origins.
  Origins originsOf(mlir::Value pointers);
  /// Whether two sets of pointers may lead into arrays that overlap.
  bool mayAlias(mlir::Value a, mlir::Value b);
  /// Whether an op, or one inside it, may write an array that the pointers may lead into.
  bool isWrittenIn(mlir::Operation *scope, mlir::Value pointers);
  bool isWritten(mlir::Value pointers) { return isWrittenIn(kernel, pointers); }
  /// Whether the kernel may write through this very argument, whatever it overlaps.
  bool isWrittenThrough(mlir::BlockArgument argument);
  /// Whether an op, or one inside it, may learn that someone else has written memory: an atomic
  /// that acquires or whose result is used, a volatile load or impure assembly. Then even an
  /// unwritten array may change.
  bool synchronizes(mlir::Operation *scope);

  /// Whether two accesses by one program may touch the same element. `later` runs after `earlier`:
  /// in a later trip of `loop` if one is given, and otherwise in the same trip of every loop around
  /// both. They may be the same op.
  bool mayOverlap(mlir::Operation *earlier, mlir::Operation *later,
                  mlir::Operation *loop = nullptr);
  /// The same, but counting only an element that the two touch from different threads, so that
  /// only a barrier would order them. It does not ask whether either of them writes.
  bool mayOverlapAcrossThreads(mlir::Operation *earlier, mlir::Operation *later,
                               mlir::Operation *loop = nullptr);

  enum class Overlap : uint8_t {
    None,
    /// Only an element at the same coordinates in both tiles, which have one shape.
    InPlace,
    Any,
  };
  /// How two accesses may meet, under the same terms.
  Overlap overlapOf(mlir::Operation *earlier, mlir::Operation *later,
                    mlir::Operation *loop = nullptr);

private:
  bool mayAlias(const Origins &a, const Origins &b);
  const Origins &writtenIn(mlir::Operation *scope);

  mlir::func::FuncOp kernel;
  AffineAnalysis affine;
  llvm::DenseMap<mlir::Value, Origins> origins;
  llvm::DenseMap<mlir::Operation *, Origins> written;
  llvm::DenseMap<mlir::Operation *, bool> synchronizing;
};

} // namespace despina
