// Launch invariants: scalars that are the same in every program, which the host can compute.
//
// They are built from the kernel's integer and pointer arguments, constants and `num_programs`,
// by integer arithmetic and `addptr`. Where the ops stand does not matter: one inside a loop or a
// branch is as invariant as its operands.

#pragma once

#include "target/KernelInfo.h"

#include "mlir/IR/Value.h"

#include <optional>

namespace despina {

/// The host's program for a scalar, if it is a launch invariant. It gives an integer sign-extended
/// to 64 bits, after wrapping as the device would, and a pointer as its address.
std::optional<HostExpr> hostExprOf(mlir::Value value);

inline bool isLaunchInvariant(mlir::Value value) { return hostExprOf(value).has_value(); }

} // namespace despina
