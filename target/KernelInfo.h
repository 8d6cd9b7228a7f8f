// What a launcher must know about a compiled kernel besides its PTX.
//
// The PTX entry takes the user's run-time arguments in order, then the derived parameters: values
// that are the same for the whole launch, which the host works out once from the arguments and
// the grid so that no thread has to.

#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace despina {

/// An integer computed on the host at launch, as a postfix program over 64-bit values.
/// `n / 2 + 1` for argument 3 is {Argument 3, Constant 2, Div, Constant 1, Add}.
struct HostExpr {
  enum class Op : uint8_t {
    Constant, ///< Pushes `operand`.
    Argument, ///< Pushes run-time argument number `operand`, sign-extended; a pointer's address.
    GridSize, ///< Pushes the logical grid's extent along axis `operand`.
    Add,
    Sub,
    Mul,
    Div, ///< Toward zero; zero when the divisor is zero.
    Rem, ///< With the dividend's sign; the dividend when the divisor is zero.
    Min,
    Max,
    Wrap, ///< Keeps the low `operand` bits of the top value, sign-extended.
  };
  struct Step {
    Op op;
    int64_t operand = 0;
    bool operator==(const Step &) const = default;
  };
  std::vector<Step> steps;
  bool operator==(const HostExpr &) const = default;
};

/// How to build the descriptor through which the copy engine (TMA) sees an array. Axis 0 is the
/// contiguous one. Elements are moved as raw bits, and read as zero outside `extents`.
struct TensorMapRecipe {
  unsigned elementBytes = 0;
  unsigned swizzleBytes = 0; ///< 0, 32, 64 or 128.
  HostExpr address;
  std::vector<HostExpr> extents;     ///< In elements.
  std::vector<HostExpr> strideBytes; ///< Of axes 1 and up.
  std::vector<unsigned> box;         ///< The extents of one copy.
};

/// A kernel parameter that the host computes.
struct DerivedParam {
  enum class Kind : uint8_t {
    /// 8 bytes: `value`.
    Integer,
    /// 8 bytes, for dividing by d = max(|value|, 1) <= 2^31 without a divide. With s = ceil(log2
    /// d),
    /// the low word is m = floor(2^32 (2^s - d) / d) + 1 and the high word is s. Then
    /// n / d = (mulhi(n, m) + n) >> s for 0 <= n <= 2^31.
    Reciprocal,
    /// 128 bytes, aligned to 64: a CUtensorMap.
    TensorMap,
    /// 8 bytes: the address of `value` bytes of device memory for each block that is launched,
    /// uninitialized, and private to the launch.
    Scratch,
  };
  Kind kind;
  HostExpr value;
  TensorMapRecipe map;
};

/// The most that a GPU takes, with the derived parameters.
constexpr unsigned kMaxParameterBytes = 32764;

/// One of the user's run-time arguments.
struct ArgumentInfo {
  std::string name;
  unsigned bytes = 0; ///< Its size as a PTX parameter; a boolean takes one byte.
  bool isPointer = false;
  unsigned elementBytes = 0; ///< Of what a pointer points to.
  bool isWritten = false;    ///< Whether the kernel may write through this pointer.
  bool isTarget = false;     ///< Whether a write is aimed at it; see analysis/Targets.h.
};

/// How the logical grid maps to blocks.
enum class GridMode : uint8_t {
  Direct,     ///< One block a program, on the same axes.
  Flat,       ///< One block for `programsPerBlock`, all along x; the kernel recovers the three ids.
  Persistent, ///< As many blocks along x as are resident at once, but no more than there are
              ///< programs, rounded up to whole clusters. Each block runs several programs.
};

struct KernelInfo {
  std::string entry;      ///< The PTX entry's name.
  std::string sourceName; ///< The kernel's name as the user wrote it.
  unsigned threads = 0;
  unsigned sharedBytes = 0; ///< Dynamic shared memory.
  unsigned clusterSize = 1; ///< Blocks in a cluster, along x; the PTX says it too.
  GridMode gridMode = GridMode::Direct;
  unsigned programsPerBlock = 1;
  bool hasOtherTargets = false; ///< Whether it writes to memory that no argument points to.
  std::vector<ArgumentInfo> arguments;
  std::vector<DerivedParam> derived;
  /// Each must be at least zero, and each tensor map must be valid, for a launch to use this
  /// kernel. Otherwise the launch takes the kernel compiled with `KernelOptions::speculate` off.
  std::vector<HostExpr> requirements;
};

} // namespace despina
