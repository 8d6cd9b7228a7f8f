// Where compiled kernels run. There are two devices: a GPU, through the CUDA driver
// (runtime/cuda/), and the PTX simulator (runtime/sim/), whose "device memory" is host memory.

#pragma once

#include "runtime/StridedView.h"
#include "target/KernelInfo.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/raw_ostream.h"

#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace despina {

/// A CUstream. The simulator runs each launch to its end at once, and ignores it.
using Stream = void *;

/// A mistake that the simulator found in a running kernel.
class KernelFault : public llvm::ErrorInfo<KernelFault> {
public:
  enum class Kind : uint8_t {
    OutOfBounds,
    Misaligned,
    Race,       ///< Also a missing wait or fence around an asynchronous operation.
    Assumption, ///< A false `assume` or `multiple_of`.
    Assertion,  ///< A failed device assertion, or a trap.
    Deadlock,
    IllegalInstruction, ///< An instruction that is used against its rules.
    Interrupted,        ///< `SimulatorOptions::interrupted` asked to stop.
    Unwritten,          ///< A result depends on memory that nothing has written.
    NotFinite,          ///< A NaN or an infinity was made and stored.
  };

  KernelFault(Kind kind, std::string text) : kind(kind), text(std::move(text)) {}

  void log(llvm::raw_ostream &os) const override { os << text; }
  std::error_code convertToErrorCode() const override { return llvm::inconvertibleErrorCode(); }

  Kind kind;
  std::string text;
  static inline char ID = 0;
};

/// Host memory that a simulated kernel may touch: the bytes in [begin, end).
struct ArrayExtent {
  std::string name;
  uint64_t begin = 0;
  uint64_t end = 0;
  /// The index in `KernelInfo::arguments` of the pointer into this array. A pointer that derives
  /// from that argument must stay inside it. -1 for an array that is reached some other way, such
  /// as through a table of pointers.
  int argument = -1;
  unsigned elementBytes = 1;
  unsigned exponentBits = 0;         ///< If its elements are floats that have infinities.
  const StridedView *view = nullptr; ///< If it has gaps, which the kernel may not write.
};

/// What fills memory that nothing has written, at addresses that are multiples of four. It is a NaN
/// in every float type of two bytes or more, and no likely number in any other.
constexpr uint32_t unwrittenWord = 0xFFF57FC9;

/// What one source line did in a simulated launch. A request is one instruction of one warp.
struct LineCounters {
  std::string file;
  unsigned line = 0;
  uint64_t instructions = 0; ///< Counted once a warp.
  uint64_t flops = 0;        ///< Outside the tensor cores; a fused multiply-add is two.
  uint64_t tensorFlops = 0;
  uint64_t globalLoadBytes = 0;
  uint64_t globalStoreBytes = 0;
  uint64_t globalRequests = 0;     ///< Bulk copies are not requests.
  uint64_t globalSectors = 0;      ///< The 32-byte sectors that those requests touched.
  uint64_t globalIdealSectors = 0; ///< The fewest sectors that would hold their distinct bytes.
  uint64_t sharedRequests = 0;
  uint64_t sharedBankConflicts = 0; ///< Passes through the banks beyond the fewest possible.
};

/// Asks for only some of a launch's blocks to run, so that one of any size is soon counted. They
/// are taken from all over the grid until they have used up a budget. Its results are then
/// incomplete.
struct Sample {
  uint64_t instructions = 0; ///< The budget. A block that overruns it many times is interrupted.
  double share = 1;          ///< Receives the part of the blocks that ran.
  /// Receives the least traffic to memory that the whole launch could cause: the bytes that it
  /// loads from each array and the bytes that it stores there, each up to the array's size.
  uint64_t leastBytes = 0;
};

/// The part of a launch that only the simulator reads.
struct SimulatorOptions {
  /// Every array that the kernel may touch. The simulator knows its own scratch memory.
  llvm::ArrayRef<ArrayExtent> arrays;
  std::array<uint64_t, 3> logicalGrid = {1, 1, 1}; ///< For naming programs in messages.
  /// The arguments that have gaps, by their places in the call.
  llvm::ArrayRef<std::pair<unsigned, std::shared_ptr<const StridedView>>> views;
  bool checkRaces = true;
  bool checkUnwritten = false;
  bool checkFinite = false;
  /// Polled every few milliseconds; true ends the launch with an `Interrupted` fault.
  llvm::function_ref<bool()> interrupted;
  /// Told each second what part of the blocks has started.
  llvm::function_ref<void(double)> progress;
  /// Gives a line of source that is in no file, such as a notebook's, or else nothing.
  llvm::function_ref<std::string(llvm::StringRef file, unsigned line)> sourceLine;
  /// Takes the text of each device-side printf. Without it the text goes to standard output.
  llvm::function_ref<void(llvm::StringRef)> print;
  /// If set, is filled with one entry for each source line that ran, in order of file and line.
  std::vector<LineCounters> *counters = nullptr;
  Sample *sample = nullptr; ///< Needs `counters`.
};

struct Launch {
  std::array<unsigned, 3> blocks = {1, 1, 1}; ///< The physical grid; no extent is zero.
  /// One pointer to the value of each PTX parameter, as cuLaunchKernel takes them.
  void **parameters = nullptr;
  Stream stream = nullptr;
  const SimulatorOptions *simulator = nullptr; ///< The simulator requires it; a GPU ignores it.
  bool cooperative = false;                    ///< No block starts until there is room for all.
  bool dependent = false; ///< It may start early, and waits with `griddepcontrol`.
};

/// What a kernel takes of its device. The simulator allocates no registers, and reports zero.
struct KernelResources {
  unsigned registers = 0;  ///< Of each thread.
  unsigned spillBytes = 0; ///< Local memory of each thread.
  unsigned blocksPerMultiprocessor = 0;
  /// How many blocks the whole device holds at once, in whole clusters: a persistent grid's size.
  unsigned residentBlocks = 0;
};

/// A kernel that is ready to run on one device. Any number of threads may launch it at once.
class LoadedKernel {
public:
  virtual ~LoadedKernel() = default;

  virtual const KernelResources &resources() const = 0;
  /// Threads, shared memory and cluster size are those of the `KernelInfo` that it was loaded with.
  virtual llvm::Error launch(const Launch &launch) const = 0;
};

/// A `TensorMapRecipe` with its expressions evaluated. Axis 0 is the contiguous one.
struct TensorMapShape {
  static constexpr unsigned maxRank = 5;
  uint64_t address = 0;
  unsigned rank = 0;
  unsigned elementBytes = 0; ///< 1, 2, 4 or 8.
  unsigned swizzleBytes = 0; ///< 0, 32, 64 or 128.
  std::array<uint64_t, maxRank> extents = {};
  std::array<uint64_t, maxRank - 1> strideBytes = {}; ///< Of axes 1 and up.
  std::array<uint32_t, maxRank> box = {};
  bool operator==(const TensorMapShape &) const = default;
};

/// The value of a tensor-map parameter, in a form that only the device that encoded it reads.
struct alignas(64) TensorMap {
  std::array<uint8_t, 128> bytes;
};

struct DeviceProperties {
  std::string name;
  unsigned computeCapability = 0; ///< 90 for sm_90.
  unsigned multiprocessors = 0;
  unsigned sharedBytesPerBlock = 0; ///< The most that a kernel may ask for.
  bool isSimulator = false;
};

/// Every method may be called from any thread. A device outlives the kernels that it loads.
class Device {
public:
  virtual ~Device() = default;

  virtual const DeviceProperties &properties() const = 0;

  /// Loads `info.entry`.
  virtual llvm::Expected<std::unique_ptr<LoadedKernel>> load(llvm::StringRef ptx,
                                                             const KernelInfo &info) = 0;

  /// Fails if the copy engine cannot take this shape.
  virtual llvm::Error encodeTensorMap(const TensorMapShape &shape, TensorMap &map) = 0;

  /// Returns the address of uninitialized memory, aligned to 256 bytes, for work that is queued on
  /// `stream` between this call and `releaseScratch`.
  virtual llvm::Expected<uint64_t> allocateScratch(uint64_t bytes, Stream stream) = 0;
  virtual llvm::Error releaseScratch(uint64_t address, Stream stream) = 0;
};

} // namespace despina
