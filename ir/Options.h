// What a kernel is compiled for. It lives in the IR, so that any pass runs alone on a printed
// module.

#pragma once

#include "ir/Marks.h"
#include "target/Target.h"

#include "mlir/IR/BuiltinOps.h"
#include "llvm/ADT/StringRef.h"

#include <optional>
#include <string>
#include <vector>

namespace despina {

/// How a launch's programs fill the GPU. Code for any of these is right on any grid.
enum class Crowding : uint8_t {
  Alone,    ///< Each has a multiprocessor to itself.
  Sparse,   ///< All run at once, on at most `kSparseWarps` of each multiprocessor.
  Ordinary, ///< Also for a grid that is not known.
  Crowded,  ///< Each multiprocessor has dozens to run.
};

/// On an H100, deep pipelines gained up to here, and lost up to 6% at 32.
constexpr unsigned kSparseWarps = 24;

Crowding crowdingOf(uint64_t programs, unsigned numWarps, unsigned multiprocessors);
/// From "alone", "sparse", "ordinary" or "crowded".
std::optional<Crowding> parseCrowding(llvm::StringRef name);

/// Whether the kernel around an op is for a launch no more crowded than `limit`. The module records
/// the question, and launches that answer any differently get code of their own. So ask it last.
bool isAtMost(Crowding limit, mlir::Operation *op);
/// Whether two launches answer alike the `questions` that a module has recorded.
bool answerAlike(Crowding a, Crowding b, unsigned questions);

struct KernelOptions {
  Target target;
  unsigned numWarps = 4; ///< That hold tiles: a power of two, up to 32.
  unsigned numStages = 3;
  unsigned maxRegisters = 0;  ///< For each thread; 0 leaves it to the compiler.
  bool tf32ByDefault = false; ///< Whether a float32 dot with no precision named is tf32.
  bool fuseMultiplyAdd = true;
  bool debug = false;       ///< Whether the GPU checks device assertions.
  bool wideOffsets = false; ///< Whether some array has more than 2^30 elements.
  bool flatGrid = false;    ///< Whether the grid is too large for the hardware's y or z axis.
  bool speculate = true;    ///< Whether the kernel may make requirements of its launch.
  /// Passes ask about it through `isAtMost`.
  Crowding crowding = Crowding::Ordinary;
  /// Optional passes to leave out, by the names that despina-opt gives them.
  std::vector<std::string> disabled;

  bool isEnabled(llvm::StringRef pass) const;

  /// The options of the module around an op. Those that it does not state have their defaults.
  static KernelOptions of(mlir::Operation *op);
  void attachTo(mlir::ModuleOp module) const;
  /// Whether an attribute is a valid option. None if no option has its name.
  static std::optional<bool> accepts(mlir::NamedAttribute option);

  bool operator==(const KernelOptions &) const = default;
};

} // namespace despina
