// Gives places in a warp's register file to registers, immediates and special registers.

#pragma once

#include "runtime/sim/Program.h"

#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/StringMap.h"

namespace despina::sim {

class RegisterFile {
public:
  explicit RegisterFile(Program &program) : program(program) {}

  Register allocate(unsigned bits);
  Register constant(uint64_t value, unsigned bits);
  /// `%tid.x` and the like.
  std::optional<Register> special(llvm::StringRef name);

private:
  Program &program;
  uint32_t nextPredicate = 0; ///< Predicates are allocated a row at a time.
  llvm::DenseMap<std::pair<uint64_t, unsigned>, Register> constants;
  llvm::StringMap<Register> specials;
};

} // namespace despina::sim
