// The facts about a call's arguments that a kernel is compiled for. They are few and coarse, so
// that a new size rarely means a new compilation:
//
//   a pointer    whether its address is a multiple of 16
//   an integer   whether it is 1, and the widest 16-byte vector, over the call's arrays, that
//                divides it: with bf16 and fp32 arrays, whether it is a multiple of 8, or else of 4
//   the arrays   which written ones overlap others, and whether any spans more than 2^31 elements

#pragma once

#include "jit/Call.h"

namespace despina {

struct KernelArgument;

/// For each argument, the number of its group of overlapping arrays, from 1, or 0 if it is in
/// none. Empty when no array is in a group.
using AliasGroups = llvm::SmallVector<uint32_t, 0>;

/// Appends bytes that two calls share only if the same code can serve both, overlaps apart.
void appendSpecialization(const Call &call, llvm::SmallVectorImpl<char> &key);

/// Joins arrays that overlap where one of the two is written. An empty `known` means that any may
/// be written.
AliasGroups findAliasGroups(llvm::ArrayRef<CallArgument> arguments,
                            llvm::ArrayRef<ArgumentInfo> known);

bool needsWideOffsets(llvm::ArrayRef<CallArgument> arguments);

/// Fills in the run-time leaves of `parameters` from `arguments`, depth first.
void describeArguments(llvm::ArrayRef<CallArgument> arguments, const AliasGroups &groups,
                       llvm::MutableArrayRef<KernelArgument> parameters);

} // namespace despina
