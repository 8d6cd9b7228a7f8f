// Turns one statement into an action. Each opcode has a rule (runtime/sim/ops/), which takes the
// modifiers that it understands, takes the operands from left to right, and emits a closure:
//
//     Type type = d.takeType();
//     Register result = d.result(type), a = d.source(type);
//     d.emit([=](Warp &warp, LaneMask lanes) { ... });
//
// A modifier or an operand that no rule took refuses the instruction, so nothing is ever silently
// ignored. The first error is kept and later calls do no harm, so rules need not check for it.

#pragma once

#include "runtime/sim/ptx/RegisterFile.h"
#include "runtime/sim/ptx/Statement.h"

#include "llvm/Support/Error.h"

namespace despina::sim {

using Registers = llvm::SmallVector<Register, 4>;

/// `[base + offset]`
struct Address {
  Register base;
  uint64_t offset = 0;
  Space space = Space::Generic;
};

/// Whether a register must be as wide as its type. Loads, stores and conversions take wider ones.
enum class Fit : uint8_t { Exact, OrWider };

class Decoder {
public:
  Decoder(const Statement &statement, Program &program, RegisterFile &registers);

  //===-- Modifiers ---------------------------------------------------------------------------===//

  bool take(llvm::StringRef modifier);
  bool has(llvm::StringRef modifier) const;
  /// The position in `choices` of the first modifier that is among them.
  std::optional<unsigned> takeOneOf(llvm::ArrayRef<llvm::StringRef> choices);
  unsigned requireOneOf(llvm::ArrayRef<llvm::StringRef> choices);
  void require(llvm::StringRef modifier) { requireOneOf({modifier}); }
  /// Returns the rest of the first modifier that starts with `prefix`.
  std::optional<llvm::StringRef> takePrefixed(llvm::StringRef prefix);
  Type takeType();
  bool hasFloatType() const;
  Space takeSpace();
  std::optional<Rounding> takeRounding();
  /// `.v4` is 4, and none is 1.
  unsigned takeVector();

  //===-- Operands ----------------------------------------------------------------------------===//

  /// The next operand, or null after the last.
  const Operand *peek() const;
  bool nextIs(Operand::Kind kind) const { return peek() && peek()->kind == kind; }
  size_t operandsLeft() const { return statement.operands.size() - position; }
  const Operand &next();

  Register result(Type type, Fit fit = Fit::Exact) { return results(1, type, fit)[0]; }
  Register source(Type type, Fit fit = Fit::Exact) { return sources(1, type, fit)[0]; }
  Register source(const Operand &operand, Type type, Fit fit = Fit::Exact);
  /// A list in braces; a single operand need not have them.
  Registers results(unsigned count, Type type, Fit fit = Fit::Exact);
  Registers sources(unsigned count, Type type, Fit fit = Fit::Exact);
  /// The `q` of `p|q`, or a register that nothing reads.
  Register secondResult();
  int64_t immediate();
  Address address(Space space) { return address(next(), space); }
  Address address(const Operand &operand, Space space);

  //===-- The outcome -------------------------------------------------------------------------===//

  void emit(Action action) { instruction.action = std::move(action); }
  void emitNothing() {
    emit([](Warp &, LaneMask) {});
  }
  /// Every lane of the warp must execute the instruction together.
  void converge() { instruction.convergence = Convergence::Warp; }
  /// Takes the next operand as the mask of the lanes that must execute it together.
  Register memberMask();
  void requireTarget(unsigned computeCapability);
  /// Refuses the instruction as one that the simulator does not know.
  void refuse();
  void refuseUnless(bool known) {
    if (!known)
      refuse();
  }
  void fail(const llvm::Twine &why);
  /// Adds the instruction to the program.
  llvm::Error finish();

  const Statement &statement;
  Program &program;
  RegisterFile &registers;
  Instruction instruction;
  InstructionInfo info;

private:
  llvm::ArrayRef<Operand> nextList(unsigned count);
  Register checked(const Operand &operand, Type type, Fit fit);

  llvm::SmallVector<llvm::StringRef, 8> modifiers; ///< Those that are not yet taken.
  size_t position = 0;
  std::string error;
};

struct Rule {
  llvm::StringRef name;
  void (*decode)(Decoder &);
  enum class Applies : uint8_t { Always, ToFloats } applies = Applies::Always;
};

llvm::Error decodeStatement(const Statement &statement, Program &program, RegisterFile &registers);

/// The bits of a number or of a variable's address, as an operand of `type`.
std::optional<uint64_t> immediateBits(const Operand &operand, Type type);

} // namespace despina::sim
