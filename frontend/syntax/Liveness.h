// Finds the indexed assignments that are lost. A tile is a value, so
//
//     def clear(x):
//         for i in range(4):
//             x[i] = x[i] * 0
//
// leaves the caller's tile as it was, which cannot be what its author meant. It goes by the text
// alone, so the answer is the same for all constants.

#pragma once

#include "frontend/syntax/AST.h"

namespace despina::frontend {

/// The targets `x[i]` after which no path reads `x`, except to assign to a part of `x` again.
llvm::DenseSet<const Expr *> findUnreadTargets(const Suite &body);

} // namespace despina::frontend
