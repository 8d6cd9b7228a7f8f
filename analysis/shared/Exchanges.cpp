#include "analysis/shared/Exchanges.h"

#include "ir/Options.h"

using namespace mlir;
using namespace despina;

unsigned Exchange::startOf(unsigned table) const {
  unsigned offset = start;
  for (unsigned bytes : ArrayRef(elementBytes).take_front(table))
    offset += llvm::alignTo(items * warps() * columns() * bytes, kVectorBytes);
  return offset;
}

/// For the partial results that are left when the `below` bits of the index have been combined.
static Exchange planExchange(Operation *op, unsigned axis, uint32_t below, uint32_t across) {
  Layout layout = layoutOf(op->getOperand(0));
  Exchange exchange;
  exchange.warpBits = layout.threadBitsOf(across & layout.warps().support());
  if (!exchange.warpBits)
    return exchange;
  exchange.columnBits = layout.threadBitsOf(~below & ~across);
  for (unsigned reg = 0; reg < layout.numRegisters(); ++reg)
    exchange.items += !(layout.registers()(reg) & below) && !layout.isDead(reg);
  for (Type type : op->getOperandTypes())
    exchange.elementBytes.push_back(tile::elementBytes(type));
  if (layout.space().isRagged(axis))
    exchange.elementBytes.push_back(1);
  return exchange;
}

Exchange despina::exchangeOf(tile::ReduceOp op) {
  uint32_t along = IndexSpace(tile::shapeOf(op->getOperand(0))).mask(op.getAxis());
  return planExchange(op, op.getAxis(), along, along);
}

SmallVector<ScanLevel, 4> despina::levelsOf(tile::ScanOp op) {
  using Owner = ScanLevel::Owner;
  Layout layout = layoutOf(op->getOperand(0));
  SmallVector<ScanLevel, 4> levels;
  uint32_t below = 0;
  for (unsigned n = 0; uint32_t bit = layout.space().bit(op.getAxis(), n); ++n) {
    Owner owner = bit & layout.lanes().support()   ? Owner::Lanes
                  : bit & layout.warps().support() ? Owner::Warps
                                                   : Owner::Registers;
    if (levels.empty() || levels.back().owner != owner)
      levels.push_back({.owner = owner, .below = below});
    levels.back().bits |= bit;
    below |= bit;
  }
  unsigned used = 0;
  for (ScanLevel &level : levels) {
    level.exchange = planExchange(op, op.getAxis(), level.below, level.bits);
    level.exchange.start = used;
    used = level.exchange.end();
  }
  return levels;
}

uint32_t despina::copyBitsOf(Value value, unsigned numWarps) {
  uint32_t all = numWarps * kWarpSize - 1;
  return tile::isTile(value) ? all & ~layoutOf(value).threadBitsOf(~0u) : all;
}

/// One thread makes an update, and hands what it found to the warps that hold copies.
static unsigned atomicBytes(Operation *op) {
  Value result = op->getResult(0);
  if (result.use_empty() || copyBitsOf(result, KernelOptions::of(op).numWarps) < kWarpSize)
    return 0;
  unsigned elements = 1;
  if (tile::isTile(result)) {
    Layout layout = layoutOf(result);
    elements = layout.numLiveRegisters() << layout.threads().rank();
  }
  return elements * tile::elementBytes(result.getType());
}

unsigned despina::exchangeBytes(Operation *op) {
  return TypeSwitch<Operation *, unsigned>(op)
      .Case([](tile::ReduceOp reduce) { return exchangeOf(reduce).end(); })
      .Case([](tile::ScanOp scan) {
        SmallVector<ScanLevel, 4> levels = levelsOf(scan);
        return levels.empty() ? 0 : levels.back().exchange.end();
      })
      .Case([](tile::HistogramOp histogram) {
        return unsigned(sizeof(int32_t)) << IndexSpace(tile::shapeOf(histogram.getType())).bits();
      })
      .Case<tile::AtomicOp, tile::CompareExchangeOp>(atomicBytes)
      .Default(0u);
}
