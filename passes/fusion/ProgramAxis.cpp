#include "passes/fusion/ProgramAxis.h"

#include "ir/Layout.h"
#include "ir/Options.h"

using namespace mlir;
using namespace despina;
using namespace despina::tile;

/// The values that an operand of a loop or a yield becomes, and that must have its type.
static SmallVector<Value, 2> destinationsOf(OpOperand &use) {
  Operation *user = use.getOwner();
  bool isYield = isa<scf::YieldOp>(user);
  Operation *owner = isYield ? user->getParentOp() : user;
  if (auto loop = dyn_cast<scf::ForOp>(owner)) {
    int number = int(use.getOperandNumber()) - (isYield ? 0 : int(loop.getNumControlOperands()));
    if (number >= 0)
      return {loop.getResult(number), loop.getRegionIterArg(number)};
  } else if (isYield) {
    return {owner->getResult(use.getOperandNumber())};
  }
  return {};
}

VaryingValues::VaryingValues(func::FuncOp kernel) {
  SetVector<Value> found;
  kernel.walk([&](ProgramIdOp id) { found.insert(id); });
  for (unsigned next = 0; next < found.size(); ++next)
    for (OpOperand &use : found[next].getUses()) {
      if (isa<scf::ForOp, scf::YieldOp>(use.getOwner()))
        found.insert_range(destinationsOf(use));
      else
        found.insert_range(use.getOwner()->getResults());
    }
  values.insert_range(found);
}

bool despina::takesProgramAxis(Operation *op) {
  return (isElementwise(op) && !isa<InlineAsmOp>(op)) ||
         isa<LoadOp, StoreOp, AtomicOp, AssertOp, ReduceOp, ScanOp, SplatOp, ExtractOp, BroadcastOp,
             ReshapeOp, PermuteOp, SliceOp, ConcatOp, GatherOp, ConvertOp, scf::ForOp, scf::IfOp,
             scf::YieldOp>(op);
}

namespace {

class AxisAdder {
public:
  AxisAdder(func::FuncOp kernel, Packing packing)
      : kernel(kernel), packing(packing), varying(kernel),
        ownWarpBits(llvm::Log2_32(KernelOptions::of(kernel).numWarps)), builder(kernel) {}

  void run();

private:
  /// One program's scalar or tile, in a block with the added warps, under a leading axis of
  /// `extent` if that is given.
  RankedTensorType typeOf(Type own, std::optional<int64_t> extent) const;
  RankedTensorType packed(Type own) const { return typeOf(own, packing.programs()); }
  /// The same value for every program.
  Value repeat(Value shared, Location loc);
  /// From a scalar for each program to a tile of this packed type.
  Value splat(Value scalars, RankedTensorType type, Location loc);
  void rewrite(Operation *op);

  func::FuncOp kernel;
  Packing packing;
  VaryingValues varying;
  unsigned ownWarpBits;
  OpBuilder builder;
};

} // namespace

RankedTensorType AxisAdder::typeOf(Type own, std::optional<int64_t> extent) const {
  SmallVector<uint32_t> lanes(kLaneBits), warps(ownWarpBits);
  unsigned ownBits = 0;
  if (isTile(own)) {
    Layout layout = layoutOf(own);
    lanes.assign(layout.lanes().bases());
    warps.assign(layout.warps().bases().take_front(ownWarpBits));
    ownBits = layout.space().bits();
  }
  for (unsigned step = 1; step < packing.overWarps; step *= 2)
    warps.push_back(extent > 1 ? step << ownBits : 0);
  SmallVector<int64_t> shape(shapeOf(own));
  if (extent)
    shape.insert(shape.begin(), *extent);
  return Layout(IndexSpace(shape), ArrayRef(lanes), ArrayRef(warps))
      .tileOf(getElementTypeOrSelf(own));
}

Value AxisAdder::repeat(Value shared, Location loc) {
  RankedTensorType type = packed(shared.getType());
  // Later passes recognize these forms.
  if (auto made = shared.getDefiningOp<SplatOp>(); made || !isTile(shared))
    return SplatOp::create(builder, loc, type, made ? made.getSource() : shared);
  if (SplatElementsAttr same; matchPattern(shared, m_Constant(&same)))
    return arith::ConstantOp::create(builder, loc, same.resizeSplat(type));
  return BroadcastOp::create(builder, loc, type,
                             ReshapeOp::create(builder, loc, typeOf(shared.getType(), 1), shared));
}

Value AxisAdder::splat(Value scalars, RankedTensorType type, Location loc) {
  SmallVector<int64_t> column(type.getRank(), 1);
  column[0] = packing.programs();
  Value upright = ReshapeOp::create(
      builder, loc, layoutOf(type).project(column).tileOf(getElementTypeOrSelf(scalars)), scalars);
  return BroadcastOp::create(builder, loc, withElement(type, getElementTypeOrSelf(scalars)),
                             upright);
}

/// Every value has its new type by now.
void AxisAdder::rewrite(Operation *op) {
  builder.setInsertionPoint(op);
  Location loc = op->getLoc();
  auto replace = [&](Value result) { op->replaceAllUsesWith(ValueRange(result)), op->erase(); };
  Type type = op->getNumResults() ? op->getResultTypes()[0] : Type();
  if (isa<scf::ForOp, scf::YieldOp>(op)) {
    for (OpOperand &use : op->getOpOperands())
      if (auto ends = destinationsOf(use);
          !ends.empty() && ends[0].getType() != use.get().getType())
        use.set(repeat(use.get(), loc));
    return;
  }
  if (isa<ProgramIdOp>(op))
    return replace(RangeOp::create(builder, loc, type, 0));
  if (isa<SplatOp>(op))
    return replace(splat(op->getOperand(0), cast<RankedTensorType>(type), loc));
  if (isa<ExtractOp>(op))
    return replace(ReshapeOp::create(builder, loc, type, op->getOperand(0)));

  for (OpOperand &use : op->getOpOperands())
    if (!varying.contains(use.get()))
      use.set(repeat(use.get(), loc));
  for (OpOperand &use : op->getOpOperands()) // Such as one condition to select between tiles.
    if (isElementwise(op) && shapeOf(use.get()).size() < shapeOf(type).size())
      use.set(splat(use.get(), cast<RankedTensorType>(type), loc));

  TypeSwitch<Operation *>(op)
      .Case<LoadOp, StoreOp, AtomicOp, ReduceOp, ScanOp, SliceOp, ConcatOp, GatherOp>(
          [](auto along) {
            if (shapeOf(along->getOperand(0)).size() > 1)
              along.setAxis(along.getAxis() + 1);
          })
      .Case([](PermuteOp permute) {
        SmallVector<int32_t> order = {0};
        for (int32_t axis : permute.getOrder())
          order.push_back(axis + 1);
        permute.setOrder(order);
      });
}

void AxisAdder::run() {
  SmallVector<Operation *> ops;
  auto retype = [&](ValueRange values) {
    for (Value value : values)
      if (varying.contains(value))
        value.setType(packed(value.getType()));
      else if (isTile(value))
        value.setType(typeOf(value.getType(), std::nullopt));
  };
  kernel.walk<WalkOrder::PreOrder>([&](Operation *op) {
    retype(op->getResults());
    if (auto loop = dyn_cast<scf::ForOp>(op))
      retype(loop.getRegionIterArgs());
    if (auto constant = dyn_cast<arith::ConstantOp>(op); constant && isTile(constant))
      constant.setValueAttr(cast<DenseElementsAttr>(constant.getValue())
                                .reshape(cast<ShapedType>(constant.getType())));
    if (varying.reach(op) || isa<ProgramIdOp, scf::ForOp, scf::YieldOp>(op))
      ops.push_back(op);
  });
  // Users first, while their operands are still the values that the analysis knows.
  for (Operation *op : llvm::reverse(ops))
    rewrite(op);

  KernelOptions options = KernelOptions::of(kernel);
  options.numWarps *= packing.overWarps;
  options.attachTo(kernel->getParentOfType<ModuleOp>());
}

void despina::addProgramAxis(func::FuncOp kernel, Packing packing) {
  AxisAdder(kernel, packing).run();
}
