#include "analysis/AccessWidth.h"

#include "ir/Dialect.h"

using namespace mlir;
using namespace despina;

AccessWidth::AccessWidth(Operation *op) {
  TypeSwitch<Operation *>(op).Case<tile::LoadOp, tile::StoreOp, tile::AtomicOp>([&](auto access) {
    if (!tile::isTile(access.getPtr()))
      return;
    layout = layoutOf(access.getPtr());
    axis = access.getAxis();
    unsigned bytes = tile::elementBytes(tile::pointeeTypeOf(access.getPtr().getType()));
    elements = std::min({access.getRun(), layout.runAlong(axis), kVectorBytes / bytes});
    masked = access.getMask() ? std::min(elements, access.getMaskRun()) : elements;
  });
}

SmallVector<unsigned, 16> AccessWidth::groupOf(unsigned reg, unsigned count) const {
  if (count == 1)
    return {reg};
  // The lowest bits of the coordinate are consecutive bits of the register's number.
  unsigned step = layout.registerOf(layout.space().bit(axis, 0));
  SmallVector<unsigned, 16> group;
  for (unsigned n = 0; n < count; ++n)
    group.push_back((reg & ~((count - 1) * step)) + n * step);
  return group;
}
