#include "passes/tiling/Storage.h"

#include "ir/Remarks.h"

using namespace mlir;
using namespace despina::tile;

namespace despina::tiling {

/// Pointers and booleans are kept as integers.
static Type storedTypeOf(Type element) {
  if (isa<PointerType>(element) || element.isInteger(1))
    return IntegerType::get(element.getContext(), 8 * elementBytes(element));
  return element;
}

static Value addressesOf(Builder &builder, const Slot &slot, const Window &window,
                         unsigned gathered, Value indices) {
  Value offsets;
  for (auto [axis, span] : llvm::enumerate(window)) {
    Value term = indices && axis == gathered
                     ? indices
                     : window.spread(builder, span.explicitCoordinates(builder), axis);
    term = apply<arith::MulIOp>(builder, term,
                                llvm::product_of(slot.type.getShape().drop_front(axis + 1)));
    offsets = offsets ? apply<arith::AddIOp>(builder, offsets, term) : term;
  }
  return AddPtrOp::create(
      builder, SplatOp::create(builder, window.tileOf(slot.memory.getType()), slot.memory),
      offsets);
}

Value Slot::load(Builder &builder, const Window &window, unsigned axis, Value indices) const {
  Value addresses = addressesOf(builder, *this, window, axis, indices);
  Value mask = indices ? compare(builder, arith::CmpIPredicate::ult, indices, type.getDimSize(axis))
                       : Value();
  Value piece = LoadOp::create(builder, pointeeTypeOf(addresses.getType()), addresses,
                               window.restrict(builder, mask), Value());
  if (isa<PointerType>(type.getElementType()))
    return PointerCastOp::create(builder, window.tileOf(type), piece);
  return type.getElementType().isInteger(1) ? compare(builder, arith::CmpIPredicate::ne, piece, 0)
                                            : piece;
}

void Slot::store(Builder &builder, const Window &window, Value piece) const {
  Type stored = window.tileOf(pointeeTypeOf(memory.getType()));
  if (isa<PointerType>(type.getElementType()))
    piece = PointerCastOp::create(builder, stored, piece);
  else if (type.getElementType().isInteger(1))
    piece = arith::ExtUIOp::create(builder, stored, piece);
  StoreOp::create(builder, addressesOf(builder, *this, window, 0, {}), piece,
                  window.restrict(builder, {}));
}

Slot Storage::allocate(Builder &builder, Type type, StringRef reason) {
  auto tile = cast<RankedTensorType>(type);
  int64_t bytes = tile.getNumElements() * elementBytes(tile);
  bool isShared = bytes <= sharedBytes;
  if (isShared)
    sharedBytes -= bytes;
  auto memory = ScratchOp::create(builder, PointerType::get(storedTypeOf(tile.getElementType())),
                                  tile.getNumElements(), isShared);
  remark(memory) << bytes << " bytes kept in " << (isShared ? "shared" : "global") << " memory, "
                 << reason;
  return {memory, tile};
}

} // namespace despina::tiling
