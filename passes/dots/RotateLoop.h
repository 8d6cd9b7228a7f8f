// Runs a loop's second product one trip late, so that the work between the two overlaps it.
//
//     for i:                             p = f(q @ k[0])
//       p = f(q @ k[i])           =>     for i from 1:
//       acc = g(acc) + p @ v[i]            start s = q @ k[i]
//                                          start acc = g(acc) + p @ v[i - 1]
//                                          wait for s;  p = f(s);  wait for acc
//                                        acc = g(acc) + p @ v[last]

#pragma once

#include "ir/Dialect.h"
#include "ir/Options.h"

namespace despina {

/// Replaces the loop if it has that form, and there are registers for two trips' tiles.
void delaySecondDot(mlir::scf::ForOp loop, const KernelOptions &options);

} // namespace despina
