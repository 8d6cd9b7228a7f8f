// What the stages tell each other about ops that are not the dialect's own, or about ops of many
// kinds. A mark has a type, and ir/Marks.cpp verifies both that and where the mark stands.

#pragma once

#include "target/KernelInfo.h"

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/Operation.h"

namespace despina {

struct Flag {
  bool isOn(mlir::Operation *op) const { return op->getDiscardableAttr(name) != nullptr; }
  void set(mlir::Operation *op, bool on = true) const;

  llvm::StringLiteral name;
};

struct Number {
  std::optional<int> of(mlir::Operation *op) const;
  void set(mlir::Operation *op, int value) const;

  llvm::StringLiteral name;
};

/// A member of an enum, by its name.
template <typename Enum, size_t N>
struct Choice {
  std::optional<Enum> parse(llvm::StringRef text) const {
    const auto *found = llvm::find(spellings, text);
    return found == std::end(spellings) ? std::nullopt : std::optional(Enum(found - spellings));
  }
  std::optional<Enum> of(mlir::Operation *op) const {
    auto text = op->getAttrOfType<mlir::StringAttr>(name);
    return text ? parse(text) : std::nullopt;
  }
  void set(mlir::Operation *op, Enum value) const {
    op->setDiscardableAttr(name, mlir::StringAttr::get(op->getContext(), spellings[size_t(value)]));
  }

  llvm::StringLiteral name, spellings[N];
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

// On arithmetic.
/// Unsigned `+`, `-` and `*` that are never widened for large arrays.
constexpr Flag kWraps{"tile.wraps"};
/// An unsigned division or remainder whose operands are non-negative as signed numbers too.
constexpr Flag kNonNegative{"tile.non_negative"};
/// A float division that computes one reciprocal for several elements.
constexpr Flag kSharesDivisor{"tile.shares_divisor"};

// On loops.
constexpr Number kNumStages{"tile.num_stages"};
constexpr Number kUnroll{"tile.unroll"};

// On any op.
/// It is computed piece by piece, as its users ask for its elements.
constexpr Flag kFused{"tile.fused"};
/// Where its buffer, ring or scratch space starts in shared memory, in bytes.
constexpr Number kSharedOffset{"tile.shared_offset"};

// On the module.
/// The shared memory that a block needs.
constexpr Number kSharedBytes{"tile.shared_bytes"};
constexpr Choice<GridMode, 3> kGridMode{"tile.grid_mode", {"direct", "flat", "persistent"}};
/// The programs that each block of a flat grid runs side by side.
constexpr Number kProgramsPerBlock{"tile.programs_per_block"};
/// It is better for a block to have its multiprocessor to itself.
constexpr Flag kLoneBlocks{"tile.lone_blocks"};
/// The kernel does nothing until the launch before it has ended.
constexpr Flag kAwaitsEarlier{"tile.awaits_earlier"};
/// A bit for each limit that `isAtMost` has been asked about.
constexpr Number kCrowdingQuestions{"tile.crowding_questions"};
constexpr Number kClusterSize{"tile.cluster_size"};

} // namespace attr
} // namespace despina
