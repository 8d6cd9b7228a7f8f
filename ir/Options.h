// What a kernel is compiled for, and the attributes through which the stages tell each other
// things. All of it lives in the IR, so that any pass runs alone on a printed module.

#pragma once

#include "mlir/IR/BuiltinOps.h"
#include "llvm/ADT/StringRef.h"

#include <optional>
#include <string>
#include <vector>

namespace despina {

/// A GPU architecture.
struct Target {
  unsigned capability = 90; ///< 80, 86, 89 or 90.

  /// From "sm_80", "sm_86", "sm_89" or "sm_90a".
  static std::optional<Target> parse(llvm::StringRef name);
  /// The target whose PTX runs best on a device, or none if the device is older than sm_80. Later
  /// GPUs than sm_90 get sm_89, the newest PTX that they accept.
  static std::optional<Target> forDevice(unsigned major, unsigned minor);

  std::string name() const;
  /// `wgmma`, TMA, `stmatrix` and clusters.
  bool isHopper() const { return capability == 90; }
  bool hasFp8() const { return capability >= 89; }
  unsigned maxSharedBytes() const;

  bool operator==(const Target &) const = default;
};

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

  bool operator==(const KernelOptions &) const = default;
};

namespace attr {

// On the kernel's arguments.
/// String: the parameter's name in the source.
constexpr llvm::StringLiteral kName = "tile.name";
/// Integer: a power of two that divides the value; for a pointer, its address.
constexpr llvm::StringLiteral kDivisor = "tile.divisor";
/// Integer: pointers whose arrays may overlap have the same group. One with none overlaps nothing.
constexpr llvm::StringLiteral kAliasGroup = "tile.alias_group";
/// Unit: the array is not one of those for which the module has `wideOffsets`.
constexpr llvm::StringLiteral kSmallArray = "tile.small_array";

// From the frontend.
/// Unit, on unsigned `+`, `-` and `*`: never widened for large arrays.
constexpr llvm::StringLiteral kWraps = "tile.wraps";
/// Integer, on a loop: its own `num_stages`.
constexpr llvm::StringLiteral kNumStages = "tile.num_stages";
/// Integer, on a loop: its `loop_unroll_factor`.
constexpr llvm::StringLiteral kUnroll = "tile.unroll";

// From the passes.
/// Unit: the op is computed piece by piece, as its users ask for its elements.
constexpr llvm::StringLiteral kFused = "tile.fused";
/// Integer: where an op's buffer, ring or scratch space starts in shared memory, in bytes.
constexpr llvm::StringLiteral kSharedOffset = "tile.shared_offset";
/// Integer, on the module: the shared memory that a block needs.
constexpr llvm::StringLiteral kSharedBytes = "tile.shared_bytes";
/// String, on the module: "flat" or "persistent", unless blocks and programs are the same.
constexpr llvm::StringLiteral kGridMode = "tile.grid_mode";
/// Integer, on the module: the programs that each block of a flat grid runs side by side.
constexpr llvm::StringLiteral kProgramsPerBlock = "tile.programs_per_block";
/// Unit, on the module: it is better for a block to have its multiprocessor to itself.
constexpr llvm::StringLiteral kLoneBlocks = "tile.lone_blocks";
/// Integer, on the module: a bit for each limit that `isAtMost` has been asked about.
constexpr llvm::StringLiteral kCrowdingQuestions = "tile.crowding_questions";
/// Integer, on the module: the number of blocks in a cluster.
constexpr llvm::StringLiteral kClusterSize = "tile.cluster_size";

} // namespace attr
} // namespace despina
