// The arithmetic of the tensor cores, to the last bit.
//
// They do not add as IEEE 754 does. A run of exact products and the accumulator are aligned to the
// largest exponent among them, cut off toward zero a few bits below single precision, and summed;
// the sum is cut off toward zero too. This bias is why splitting a float32 product takes care, so
// the simulator must have it.

#pragma once

#include "runtime/sim/ptx/Statement.h"
#include "target/Target.h"

#include "llvm/ADT/ArrayRef.h"

namespace despina::sim {

/// D = A B + C, where A is m x k and B is k x n, and n is a multiple of 8.
struct MatrixProduct {
  unsigned m = 0, n = 0, k = 0;
  Type a, b, accumulator;
  bool negates = false;   ///< The product.
  bool saturates = false; ///< For integers.
  bool isWarpgroup = false;
  Target target;

  /// The matrices are row-major, with the bits of one element in each word.
  void compute(llvm::ArrayRef<uint64_t> left, llvm::ArrayRef<uint64_t> right,
               llvm::MutableArrayRef<uint64_t> sums) const;
};

} // namespace despina::sim
