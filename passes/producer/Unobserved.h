// Whether what a load gives past some bound is ever seen.
//
//     a = load(p + (m % M)[:, None] * K + k[None, :])
//     ...
//     store(out + ..., dot(a, b), mask=(m < M)[:, None] & ...)
//
// A row of `a` reaches only the same row of the product, and the store drops the rows where `% M`
// wrapped. So those rows may as well be zeros, and the remainder is as good as a mask.

#pragma once

#include "analysis/Affine.h"

namespace despina {

/// `bound` is as in an AffineMask, and varies along one axis of the matrix. The answer rests on
/// masks, whose conditions it adds to `narrow`.
bool isUnobservedBeyond(mlir::Value matrix, const AffineIndex &bound, AffineAnalysis &affine,
                        Narrow &narrow);

} // namespace despina
