// The table of GPU architectures. Everything else asks a target what it has, holds or takes, and
// never which one it is.

#pragma once

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"

#include <initializer_list>
#include <optional>
#include <string>

namespace despina {

enum class Feature : uint8_t {
  Fp8Casts,
  Fp8WarpProducts, ///< `mma.sync` has hardware for fp8.
  Warpgroups,      ///< `wgmma`.
  CopyEngine,      ///< TMA, with the mbarriers and `setmaxnreg` that a producer needs.
  Clusters,
  Multicast,    ///< One copy can serve a cluster, and is quicker than several.
  MatrixStores, ///< `stmatrix`.
  WideAtomics,  ///< Sums of vectors, and of bfloat16.
  EvenTF32,     ///< Rounding to tf32 can break ties to even.
  DependentLaunch,
  WideSums, ///< Tensor cores add twice as many products in one step, and keep one more bit.
};

struct Architecture {
  /// Of one multiprocessor.
  struct Limits {
    unsigned sharedBytes, warps, blocks;
    unsigned multiprocessors; ///< Of the largest common GPU of the kind.
    unsigned registers = 65536, threadRegisters = 255;
    unsigned reservedSharedBytes = 1024; ///< What the system takes for each block.
    unsigned blockWarps = 32;
  };
  /// What one multiprocessor does in a clock, while all do the same.
  struct Rates {
    double gigahertz;
    double peakProducts;         ///< Multiply-adds of 16-bit floats on the tensor cores, on paper.
    double warpProducts;         ///< The same as `mma.sync` reaches it.
    double multiplyAdds;         ///< Of float32.
    double cacheBytes;           ///< From L2.
    double memoryBytes;          ///< From device memory.
    double specials = 16;        ///< Exponentials, reciprocals and their like.
    double issues = 4;           ///< Instructions of whole warps.
    double sharedBytes = 128;    ///< Through shared memory, L1 and shuffles.
    double loneCacheBytes = 100; ///< From L2, while the others leave it alone.
  };
  /// In clocks, from an instruction to one that needs its result.
  struct Latencies {
    double shared = 27, barrier = 20;
    double warpProduct = 35, groupProduct = 90;
    double cache = 275, memory = 700;
    double block = 300;   ///< From the end of one block to the first instruction of the next.
    double launch = 1850; ///< From the end of one kernel to the start of the next.
  };
  /// Found by trial, on the architecture itself. Zero where none was tried.
  struct Tuning {
    /// How far prefetches run ahead of the loads, over the whole device.
    unsigned leadBytes = 0;
    /// From rows of this size to twice it, the caches hold one for each multiprocessor, and not
    /// two.
    unsigned loneRowBytes = 0;
  };

  /// As PTX spells it. Code whose name ends in `a` runs on that architecture alone.
  llvm::StringLiteral name;
  unsigned capability;  ///< 90 for compute capability 9.0.
  unsigned leastPtx;    ///< 80 for PTX 8.0.
  unsigned fp8CastsPtx; ///< The first version that has them.
  std::initializer_list<Feature> features;
  Limits limits;
  Rates rates;
  Latencies latencies;
  Tuning tuning;
};

/// One row of the table.
class Target {
public:
  /// The H100's.
  Target();
  static std::optional<Target> parse(llvm::StringRef name);
  /// The target whose code runs best on a GPU, or none if the GPU is too old.
  static std::optional<Target> forDevice(unsigned capability);
  static llvm::ArrayRef<Architecture> all();
  /// "sm_80, sm_86, ... or sm_121a", for messages.
  static std::string choices();

  const Architecture *operator->() const { return row; }
  std::string name() const { return row->name.str(); }
  bool has(Feature feature) const;
  bool runsOn(unsigned capability) const;
  /// What each block can have, if so many are to share a multiprocessor.
  unsigned maxSharedBytes(unsigned blocks = 1) const;

  bool operator==(const Target &) const = default;

private:
  explicit Target(const Architecture &row) : row(&row) {}

  const Architecture *row;
};

} // namespace despina
