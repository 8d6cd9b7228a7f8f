// A PTX kernel, decoded and ready to run. Each instruction is a closure over the places of its
// operands in a warp's register file. Immediates and special registers have places there too, so
// that an instruction reads all its operands in one way.

#pragma once

#include "llvm/ADT/FunctionExtras.h"
#include "llvm/ADT/SmallVector.h"

#include <array>
#include <bit>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace despina::sim {

class Warp;

constexpr unsigned warpSize = 32;
using LaneMask = uint32_t;
constexpr LaneMask allLanes = ~LaneMask(0);

constexpr LaneMask laneBit(unsigned lane) { return LaneMask(1) << lane; }
constexpr unsigned firstLane(LaneMask lanes) { return std::countr_zero(lanes); }

/// `for (unsigned lane : Lanes(mask))` visits the set bits, lowest first.
struct Lanes {
  explicit Lanes(LaneMask rest) : rest(rest) {}
  Lanes begin() const { return *this; }
  static Lanes end() { return Lanes(0); }
  unsigned operator*() const { return firstLane(rest); }
  void operator++() { rest &= rest - 1; }
  bool operator==(const Lanes &) const = default;
  LaneMask rest;
};

/// A place in the register file, which is an array of 32-bit words. A predicate is one word, with
/// a bit for each lane; other registers are 32 values of 32 or 64 bits, zero-extended.
struct Register {
  uint32_t slot = 0;
  uint8_t bits = 32;
  bool negated = false; ///< A predicate read as `!p`.
};

enum class Space : uint8_t { Generic, Global, Shared, Local, Param, Module };

/// A global address is a host address. The other spaces appear among generic addresses under a
/// top byte that no host address has. `Module` holds the `.global` and `.const` variables.
constexpr uint64_t windowOf(Space space) {
  return space <= Space::Global ? 0 : (0xD0 + uint64_t(space)) << 56;
}
constexpr Space spaceOf(uint64_t generic) {
  for (Space space : {Space::Shared, Space::Local, Space::Param, Space::Module})
    if (generic >> 32 == windowOf(space) >> 32)
      return space;
  return Space::Global;
}

/// As on the GPU, the first kilobyte of shared memory is not the kernel's.
constexpr uint32_t sharedBase = 1024;
/// The top byte of a shared address is zero for the block's own memory, and otherwise one more
/// than the rank of a block in the cluster.
constexpr unsigned sharedRankShift = 24;

/// Which of the kernel's pointer arguments a value may derive from.
struct Origins {
  static constexpr unsigned maxArguments = 64;
  uint64_t arguments = 0;
  bool plain = false; ///< It may derive from none: a number, or a pointer that was loaded.
  bool mixed = false; ///< It may be made of pointers in a way that leads anywhere.

  bool isKnown() const { return arguments != 0 && !plain && !mixed; }
  bool operator==(const Origins &) const = default;
};

/// How an instruction's result derives from its operands, if they are pointers.
enum class PointerFlow : uint8_t {
  Opaque,     ///< Arithmetic that does not yield a pointer into the same array.
  Loaded,     ///< Not at all.
  Choice,     ///< It is one of them.
  Offset,     ///< One of them is displaced by the others.
  Difference, ///< The first is displaced by the second.
};

/// Which lanes must reach an instruction together.
enum class Convergence : uint8_t { None, Members, Warp };

using Action = llvm::unique_function<void(Warp &, LaneMask) const>;

/// What the inner loop needs of an instruction.
struct Instruction {
  Action action;
  Register guard;
  uint32_t members = 0; ///< The slot of the member mask.
  Convergence convergence = Convergence::None;
};

struct SourceLocation {
  unsigned file = 0, line = 0, column = 0;
};

/// What analyses and messages need of an instruction.
struct InstructionInfo {
  std::string opcode;
  unsigned ptxLine = 0;
  SourceLocation location;
  llvm::SmallVector<Register, 3> reads;
  llvm::SmallVector<Register, 1> writes;
  unsigned flops = 0; ///< Of each lane.
  bool isMove = false;
  bool isProduct = false; ///< A `wgmma.mma_async`.
  PointerFlow flow = PointerFlow::Opaque;
  std::optional<unsigned> loadedParameter;
  std::optional<Register> address; ///< The base of its global or generic address.
  Origins origins;                 ///< Of `address`.
};

struct Constant {
  Register place;
  uint64_t value;
};

struct SpecialRegister {
  Register place;
  uint64_t (*read)(const Warp &, unsigned lane, unsigned axis);
  unsigned axis;
};

/// A variable or a parameter.
struct Variable {
  Space space = Space::Generic;
  uint64_t address = 0; ///< In its space.
  uint32_t bytes = 0;
};

struct FunctionBody {
  uint32_t start = 0;
  std::vector<Variable> results, parameters; ///< In local memory.
};

struct CallSite {
  std::vector<Variable> results, arguments; ///< In local memory.
  uint32_t next = 0;
};

struct Program {
  std::vector<Instruction> code;
  std::vector<InstructionInfo> info; ///< Beside `code`.
  std::vector<uint32_t> labels;      ///< The index in `code` that each branch goes to.
  std::vector<FunctionBody> functions;
  std::vector<CallSite> calls;
  uint32_t entry = 0;

  uint32_t registerWords = 0;
  std::vector<Constant> constants;
  std::vector<SpecialRegister> specials;

  std::vector<Variable> parameters;
  uint32_t parameterBytes = 0;
  uint32_t sharedEnd = 0;  ///< Dynamic shared memory starts at `sharedBase`, and static follows.
  uint32_t localBytes = 0; ///< No function is recursive, so each has one frame at a fixed place.
  std::vector<uint8_t> moduleData;
  std::map<unsigned, std::string> files;

  unsigned computeCapability = 0; ///< Of `.target`.
  unsigned requiredThreads = 0, maxThreads = 0, requiredClusterSize = 0;
  unsigned maxRegisters = 0, minBlocks = 1;
  bool hasProducts = false;
};

} // namespace despina::sim
