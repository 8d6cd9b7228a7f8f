#include "ir/Dialect.h"

#include "ir/Layout.h"

#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace despina;
using namespace despina::tile;

/// A slot's buffers are spelt once, in the ring's type.
static ParseResult parseSlotTypes(OpAsmParser &, Type ring, SmallVectorImpl<Type> &buffers) {
  llvm::append_range(buffers, cast<RingType>(ring).getBuffers());
  return success();
}
static void printSlotTypes(OpAsmPrinter &, Operation *, Type, TypeRange) {}

#include "ir/Dialect.cpp.inc"
#include "ir/Enums.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "ir/Attributes.cpp.inc"
#define GET_TYPEDEF_CLASSES
#include "ir/Types.cpp.inc"
#define GET_OP_CLASSES
#include "ir/Ops.cpp.inc"

namespace {

/// Prints each layout, buffer and ring once, at the top, under a short name.
struct Aliases : OpAsmDialectInterface {
  using OpAsmDialectInterface::OpAsmDialectInterface;

  AliasResult getAlias(Attribute attribute, raw_ostream &os) const override {
    if (!isa<LayoutAttr>(attribute))
      return AliasResult::NoAlias;
    os << "layout";
    return AliasResult::FinalAlias;
  }

  AliasResult getAlias(Type type, raw_ostream &os) const override {
    if (!isa<BufferType, RingType>(type))
      return AliasResult::NoAlias;
    os << (isa<BufferType>(type) ? "buffer" : "ring");
    return AliasResult::FinalAlias;
  }
};

} // namespace

void TileDialect::initialize() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "ir/Attributes.cpp.inc"
      >();
  addTypes<
#define GET_TYPEDEF_LIST
#include "ir/Types.cpp.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "ir/Ops.cpp.inc"
      >();
  addInterfaces<Aliases>();
}

Operation *TileDialect::materializeConstant(OpBuilder &builder, Attribute value, Type type,
                                            Location loc) {
  return arith::ConstantOp::materialize(builder, value, type, loc);
}

ArrayRef<int64_t> tile::shapeOf(Type type) {
  if (auto buffer = dyn_cast<BufferType>(type))
    return buffer.getTile().getShape();
  auto tile = dyn_cast<RankedTensorType>(type);
  return tile ? tile.getShape() : ArrayRef<int64_t>();
}

Type tile::withElement(Type type, Type element) {
  auto tile = dyn_cast<RankedTensorType>(type);
  return tile ? RankedTensorType::get(tile.getShape(), element, tile.getEncoding()) : element;
}

Type tile::pointeeTypeOf(Type pointers) {
  auto pointer = dyn_cast<PointerType>(getElementTypeOrSelf(pointers));
  return pointer ? withElement(pointers, pointer.getPointee()) : pointers;
}

Type tile::maskTypeOf(Type type) {
  return withElement(type, IntegerType::get(type.getContext(), 1));
}

unsigned tile::elementBytes(Type type) {
  if (auto buffer = dyn_cast<BufferType>(type))
    type = buffer.getTile();
  Type element = getElementTypeOrSelf(type);
  return isa<PointerType>(element) ? 8 : llvm::divideCeil(element.getIntOrFloatBitWidth(), 8);
}

bool tile::isElementwise(Operation *op) {
  return op->hasTrait<OpTrait::Elementwise>() || isa<InlineAsmOp, HintOp, InvariantDivOp>(op);
}

func::FuncOp tile::kernelOf(ModuleOp module) { return *module.getOps<func::FuncOp>().begin(); }

void LoadOp::getEffects(SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  effects.emplace_back(MemoryEffects::Read::get(), &getPtrMutable(), GlobalMemory::get());
  if (getIsVolatile())
    effects.emplace_back(MemoryEffects::Write::get());
}

void InlineAsmOp::getEffects(SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  if (getIsPure())
    return;
  effects.emplace_back(MemoryEffects::Read::get(), GlobalMemory::get());
  effects.emplace_back(MemoryEffects::Write::get(), GlobalMemory::get());
}
