// The names that are visible at a point in a PTX module.

#pragma once

#include "runtime/sim/ptx/RegisterFile.h"
#include "runtime/sim/ptx/Statement.h"

namespace despina::sim {

class Scopes {
public:
  Scopes(Program &program, RegisterFile &registers) : program(program), registers(registers) {}

  void open() { scopes.emplace_back(); }
  /// Labels that the scope used and did not define are left to the one around it. Returns such a
  /// label if this was a function's outermost scope.
  std::optional<std::string> close();
  size_t depth() const { return scopes.size(); }

  void declare(llvm::StringRef name, const Operand &meaning);
  void declareInModule(llvm::StringRef name, const Operand &meaning) {
    scopes.front().names[name] = meaning;
  }
  /// `%r<count>`, or the single register `%r` without a count.
  void declareRegisters(llvm::StringRef name, unsigned bits, std::optional<uint64_t> count);
  std::optional<Operand> lookup(llvm::StringRef name);

  /// An index into `Program::labels`, which is filled in when the label's scope closes.
  uint32_t useLabel(llvm::StringRef name);
  /// Puts the label at the next instruction. False if this scope already has it.
  bool defineLabel(llvm::StringRef name);

private:
  struct Family {
    unsigned bits;
    uint64_t count;
  };
  struct Scope {
    llvm::StringMap<Operand> names;
    llvm::StringMap<Family> families; ///< Their members get a place when they are first used.
    llvm::StringMap<uint32_t> labels;
    std::vector<std::pair<llvm::StringRef, uint32_t>> labelUses;
  };

  Program &program;
  RegisterFile &registers;
  llvm::SmallVector<Scope, 4> scopes;
};

} // namespace despina::sim
