// One function's variables, and the structured control flow that gives them their values.
//
// Each arm of a branch and each loop body is evaluated into a block of its own, with a scope that
// holds only what it assigns. The `scf` operation is made afterwards, when it is known which values
// differ.
//
// `break`, `continue` and `return` set flags, which merge like any variable. What follows a
// statement that may have left goes under a guard: an `scf.if` whose live arm stays open until the
// enclosing arm, loop body or function ends.
//
//     if pid >= n:              scf.if %past {
//         return        =>      } else {
//     tl.store(...)               tile.store ...
//                               }

#pragma once

#include "frontend/Builder.h"

#include "llvm/ADT/MapVector.h"

namespace despina::frontend {

class Flow {
public:
  using Body = llvm::function_ref<LogicalResult()>;

  explicit Flow(Builder &builder);

  const Val *find(StringRef name) const;
  void set(StringRef name, Val value) { scopes.back()[name] = std::move(value); }
  /// Replaces a variable's value with an equal one, if that needs no merging later.
  void refine(StringRef name, const Val &value) {
    if (scopes.back().contains(name))
      set(name, value);
  }
  void appendNames(std::vector<std::string> &names) const;

  void doContinue();
  void doBreak();
  void doReturn(Val result);
  /// Whether the next statement can be reached. If only on some runs, opens a guard for it.
  FailureOr<bool> proceed();

  /// Runs a function's whole body, and gives what it returns: a Perhaps, if a run may fall off its
  /// end.
  FailureOr<Val> runFunction(Body body);

  LogicalResult branch(Tensor condition, Body thenBody, Body elseBody);
  /// A run-time conditional expression.
  FailureOr<Val> choose(Tensor condition, llvm::function_ref<FailureOr<Val>(bool)> evaluateArm);

  /// Begins a loop of either kind.
  void startLoop() { gaps.emplace_back(); }
  /// Runs one trip of an unrolled loop, and says whether another can follow it.
  FailureOr<bool> runUnrolledTrip(Body body);

  struct Loop {
    /// What the body may assign.
    ArrayRef<StringRef> assigned;
    /// Of a counted loop: its signed bounds and positive step. The body gets the counter.
    Tensor start, stop, step;
    llvm::SmallVector<mlir::NamedAttribute> attributes;
    /// Of any other loop.
    llvm::function_ref<FailureOr<Tensor>()> test;
    llvm::function_ref<LogicalResult(Tensor counter)> body;
  };
  LogicalResult runLoop(const Loop &loop);

  /// Ends a loop of either kind: runs its `else` unless it was left early.
  LogicalResult finishLoop(Body elseBody, bool hasElse);

private:
  using Scope = llvm::MapVector<StringRef, Val>;
  /// Which variables are still needed; null for all of them.
  using Keep = llvm::function_ref<bool(StringRef)>;

  struct Arm {
    mlir::Block *block;
    Scope writes;
  };
  struct Guard {
    Tensor condition;
    Arm exited;
    bool exitsIfTrue;
    mlir::Block *parent;
    Span span;
  };
  /// The variables that have no one value on some path that skips part of a loop. The other paths
  /// may read them, until that one joins them again. Each maps to its Unusable.
  struct Gaps {
    Scope afterTrip, afterLoop;
  };
  class Join;
  class LoopBuilder;

  // The flags are booleans or int1 scalars. Each implies the one before it.
  static constexpr StringRef skipping = "$skipping"; ///< The rest of this trip or function.
  static constexpr StringRef stopping = "$stopping"; ///< The innermost loop.
  static constexpr StringRef returning = "$returning";
  static constexpr StringRef result = "$result";
  static constexpr std::array<StringRef, 3> flags = {skipping, stopping, returning};

  const Val *find(const Arm &arm, StringRef name) const;
  bool isSurely(const Arm &arm, StringRef flag) const;
  void setFlags(const Val &value);

  FailureOr<Arm> runArm(Body body, Keep keep = nullptr, mlir::Block *block = nullptr);
  LogicalResult openGuard(Tensor condition, Arm exited, bool exitsIfTrue, Arm live);
  LogicalResult closeGuards(size_t remaining, Keep keep = nullptr);
  LogicalResult join(Tensor condition, Arm &thenArm, Arm &elseArm, Keep keep = nullptr);

  /// Gives two values one form, by turning numbers into run-time values, if that can be done.
  bool align(Val &a, Val &b);
  void widenOffsets(Record &blockPointer, const Record &other);
  Val unusable(const llvm::Twine &reason) const;

  Builder &builder;
  std::vector<Scope> scopes;
  std::vector<Guard> guards;
  std::vector<Gaps> gaps; ///< Of each loop in progress.
  bool returnsValue = false;
};

} // namespace despina::frontend
