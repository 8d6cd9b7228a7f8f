// Ops that make tiles out of constants, scalars and smaller tiles, and that move pointers. None of
// them exchanges anything between threads.

#include "codegen/Sum.h"

using namespace mlir;
using namespace despina;

static llvm::Value *constantOf(Emitter &e, Attribute value, llvm::Type *type) {
  if (auto integer = dyn_cast<IntegerAttr>(value))
    return e.getInt(integer.getValue());
  return e.CreateBitCast(e.getInt(cast<FloatAttr>(value).getValue().bitcastToAPInt()), type);
}

/// A constant whose elements differ, which only folding makes: each thread picks its own.
static llvm::Value *pickConstant(Emitter &e, Value tile, DenseElementsAttr values, unsigned reg) {
  const Layout &layout = e.layout(tile);
  const IndexSpace &space = layout.space();
  LinearMap threads = layout.threads(), choices = LinearMap::onto(threads.support());
  llvm::Value *picked = nullptr;
  for (unsigned choice = 0; choice < 1u << choices.inputBits(); ++choice) {
    uint32_t index = choices(choice) | layout.registers()(reg);
    if (!space.contains(index))
      continue;
    SmallVector<uint64_t> at;
    for (unsigned axis = 0; axis < space.rank(); ++axis)
      at.push_back(space.coordinate(index, axis));
    llvm::Value *value = constantOf(e, values.getValues<Attribute>()[at], e.elementType(tile));
    llvm::Value *isMine = e.CreateICmpEQ(e.ofThread(threads), e.getInt32(choices(choice)));
    picked = picked ? e.CreateSelect(isMine, value, picked) : value;
  }
  return picked;
}

static llvm::Value *emitConstant(Emitter &e, arith::ConstantOp op, unsigned reg) {
  auto dense = dyn_cast<DenseElementsAttr>(op.getValue());
  if (dense && !dense.isSplat())
    return pickConstant(e, op, dense, reg);
  return constantOf(e, dense ? dense.getSplatValue<Attribute>() : op.getValue(),
                    e.elementType(op.getType()));
}

static llvm::Value *emitRange(Emitter &e, tile::RangeOp op, unsigned reg) {
  Sum index(e.coordinate(e.layout(op), reg, 0));
  index.constant += op.getStart();
  return index.emit(e);
}

static llvm::Value *emitBroadcast(Emitter &e, tile::BroadcastOp op, unsigned reg) {
  const Layout &from = e.layout(op.getSource()), &to = e.layout(op);
  uint32_t index = to.space().mapTo(from.space())(to.registers()(reg));
  return e.element(op.getSource(), from.registerOf(index));
}

/// Whether the constant part of a 32-bit offset may be added to the address instead. It may not if
/// the sum wraps. A small step up wraps to about -2^31, which only the widest arrays could mean.
static bool canSplit(Emitter &e, const Sum &offset) {
  constexpr unsigned kSmallBits = 24;
  return offset.constant.getBitWidth() == 64 ||
         (offset.constant.isIntN(kSmallBits) && !e.options().wideOffsets) || offset.neverWraps(e);
}

static llvm::Value *emitAddPtr(Emitter &e, tile::AddPtrOp op, unsigned reg) {
  llvm::Value *pointer = e.element(op.getPtr(), reg), *whole = e.element(op.getOffset(), reg);
  unsigned bytes = tile::elementBytes(tile::pointeeTypeOf(op.getType()));
  Sum offset(whole);
  if (!canSplit(e, offset))
    offset = Sum(whole, APInt(32, 0));
  if (offset.variable) {
    llvm::Type *index = e.module().getDataLayout().getIndexType(pointer->getType());
    llvm::Value *steps = e.CreateSExtOrTrunc(offset.variable, index);
    pointer = e.offset(pointer, bytes == 1 ? steps : e.CreateShl(steps, llvm::Log2_32(bytes)));
  }
  return e.offset(pointer, int64_t(uint64_t(offset.constant.getSExtValue()) * bytes));
}

void despina::addTileRules(Rules &rules) {
  rules.addPerElement<arith::ConstantOp>(emitConstant);
  rules.addPerElement<tile::RangeOp>(emitRange);
  rules.addPerElement<tile::BroadcastOp>(emitBroadcast);
  rules.addPerElement<tile::AddPtrOp>(emitAddPtr);
  rules.addPerElement<tile::SplatOp>(
      [](Emitter &e, tile::SplatOp op, unsigned) { return e.scalar(op.getSource()); });
  // A tile of one element has no index bits to spread, so every thread holds it.
  rules.addPerElement<tile::ExtractOp>(
      [](Emitter &e, tile::ExtractOp op, unsigned) { return e.element(op.getSource(), 0); });
}
