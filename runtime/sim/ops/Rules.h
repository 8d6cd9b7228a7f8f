// The instruction set, as tables of rules: see ptx/Decoder.h. To add an instruction, write its
// rule in the file for its kind, and add a row to that file's table.

#pragma once

#include "runtime/sim/ptx/Decoder.h"

namespace despina::sim {

llvm::ArrayRef<Rule> integerRules();
llvm::ArrayRef<Rule> floatRules();
llvm::ArrayRef<Rule> comparisonRules();
llvm::ArrayRef<Rule> conversionRules();
llvm::ArrayRef<Rule> moveRules();
llvm::ArrayRef<Rule> memoryRules();
llvm::ArrayRef<Rule> controlRules();
llvm::ArrayRef<Rule> warpRules();
llvm::ArrayRef<Rule> barrierRules();
llvm::ArrayRef<Rule> mbarrierRules();
llvm::ArrayRef<Rule> copyRules();
llvm::ArrayRef<Rule> mmaRules();
llvm::ArrayRef<Rule> wgmmaRules();

/// `bar.warp.sync`, which is a collective with the opcode of a barrier.
void decodeWarpBarrier(Decoder &d);

} // namespace despina::sim
