#include "passes/tiling/Misalignment.h"

#include "ir/Dialect.h"
#include "ir/Layout.h"

using namespace mlir;
using namespace despina::tile;

namespace despina::tiling {

int64_t vectorOf(ArrayRef<Operation *> accesses) {
  unsigned bytes = 4;
  for (Operation *access : accesses)
    bytes = std::min(bytes, elementBytes(pointeeTypeOf(access->getOperand(0).getType())));
  return kVectorBytes / bytes;
}

MisalignedRows findMisalignedRows(ArrayRef<Operation *> accesses, unsigned axis,
                                  ArrayRef<int64_t> sizes, int64_t vector, AffineAnalysis &affine,
                                  const RegularityAnalysis &regularity) {
  auto isAligned = [&](const Polynomial &offset) {
    return regularity.zerosIn(offset) >= llvm::Log2_64(vector);
  };
  SmallVector<std::pair<Value, AffineIndex>, 4> rows;
  for (Operation *access : accesses) {
    std::optional<AffineForm> form = affine.formOf(access->getOperand(0));
    if (!form || form->strides[axis] != 1 ||
        regularity.of(form->pointer).zeros < llvm::Log2_32(kVectorBytes))
      continue;
    form->strides[axis] = 0;
    bool startsAlike = true;
    for (auto [stride, size] : llvm::zip(form->strides, sizes)) {
      if (isAligned(stride))
        stride = 0;
      startsAlike &= stride.isZero() || size == 1;
    }
    if (startsAlike && !(form->isUniform() && isAligned(form->base)))
      rows.emplace_back(access->getOperand(0), *form);
  }

  MisalignedRows best;
  for (const auto &[pointers, start] : rows) {
    MisalignedRows alike{{}, start};
    for (const auto &[others, other] : rows)
      if (other.strides == start.strides && isAligned(other.base - start.base))
        alike.pointers.push_back(others);
    if (alike.pointers.size() > best.pointers.size())
      best = std::move(alike);
  }
  return best;
}

} // namespace despina::tiling
