#include "passes/analysis/AccessWidth.h"

#include "ir/Dialect.h"
#include "passes/Remarks.h"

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

template <typename Op>
static void report(Op access) {
  if (!tile::isTile(access.getPtr()))
    return;
  AccessWidth width(access);
  unsigned bytes = tile::elementBytes(tile::pointeeTypeOf(access.getPtr().getType()));
  InFlightDiagnostic text = despina::remark(access);
  text << (isa<tile::LoadOp>(*access) ? "loads " : "stores ") << width.elements * bytes
       << (width.elements * bytes == 1 ? " byte" : " bytes") << " at a time";
  if (!width.isUniform())
    text << ", but less in a warp where the mask or the tile ends";
  if (width.elements * bytes == kVectorBytes)
    return;
  if (width.elements < access.getRun())
    text << ": a thread holds no more neighbouring elements";
  else if (access.getSpan() > access.getRun())
    text << ": the addresses are not known to be aligned to more";
  else if (access.getSpan() < width.layout.space().shape()[width.axis])
    text << ": no longer run of addresses is known to be consecutive";
}

namespace despina {

LogicalResult runReportAccesses(ModuleOp module) {
  module.walk([](Operation *op) {
    TypeSwitch<Operation *>(op).Case<tile::LoadOp, tile::StoreOp>([](auto op) { report(op); });
  });
  return success();
}

} // namespace despina
