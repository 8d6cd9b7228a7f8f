// The shrink-loads pass. See Passes.td.

#include "analysis/Recompute.h"
#include "analysis/Regularity.h"
#include "ir/Remarks.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace despina;
using namespace despina::tile;

static RankedTensorType withExtent(Value tile, unsigned axis, int64_t extent) {
  SmallVector<int64_t> shape(shapeOf(tile));
  shape[axis] = extent;
  return cast<RankedTensorType>(tile.getType()).clone(shape);
}

namespace {

/// Computes every `step`-th element of index tiles, from their ranges up.
class Sampler {
public:
  Sampler(const RegularityAnalysis &analysis, int64_t step) : analysis(analysis), step(step) {}

  /// Null if the tile does not follow from ranges and scalars alone.
  Value sample(Value tile, unsigned axis) {
    if (!isTile(tile) || shapeOf(tile)[axis] == 1)
      return tile;
    if (auto known = samples.find({tile, axis}); known != samples.end())
      return known->second;
    Value result = compute(tile, axis);
    return samples[{tile, axis}] = result;
  }

private:
  Value compute(Value tile, unsigned axis);
  Value countUp(arith::DivUIOp quotient, unsigned axis);

  const RegularityAnalysis &analysis;
  int64_t step;
  DenseMap<std::pair<Value, unsigned>, Value> samples;
};

} // namespace

/// `(8 * n + arange(0, 64)) // 8` at every eighth place is `n + arange(0, 8)`, which the address
/// analysis can see to be consecutive.
Value Sampler::countUp(arith::DivUIOp quotient, unsigned axis) {
  APInt divisor;
  int64_t extent = shapeOf(quotient)[axis];
  if (!matchPattern(quotient.getRhs(), m_ConstantInt(&divisor)) || divisor != step ||
      extent <= step)
    return nullptr;
  // Dividends that are never negative cannot wrap as they count up.
  Regularity::Axis dividend = analysis.of(quotient.getLhs()).axes[axis];
  unsigned whole = llvm::Log2_64_Ceil(extent);
  if (!attr::kNonNegative.isOn(quotient) || dividend.span < whole ||
      dividend.zerosAt(whole) < llvm::Log2_64(step))
    return nullptr;
  Value first = Sampler(analysis, extent).sample(quotient, axis);
  if (!first)
    return nullptr;
  ImplicitLocOpBuilder b(quotient.getLoc(), quotient);
  RankedTensorType type = withExtent(quotient, axis, llvm::divideCeil(extent, step));
  SmallVector<int64_t> line(type.getRank(), 1);
  line[axis] = type.getDimSize(axis);
  Value places = RangeOp::create(b, RankedTensorType::get(line[axis], b.getI32Type()), 0);
  if (type.getElementTypeBitWidth() != 32)
    places = type.getElementTypeBitWidth() > 32
                 ? Value(arith::ExtUIOp::create(b, type.clone(line[axis]), places))
                 : arith::TruncIOp::create(b, type.clone(line[axis]), places);
  places = b.createOrFold<ReshapeOp>(type.clone(line), places);
  return arith::AddIOp::create(b, b.createOrFold<BroadcastOp>(type, first),
                               b.createOrFold<BroadcastOp>(type, places));
}

Value Sampler::compute(Value tile, unsigned axis) {
  Operation *op = tile.getDefiningOp();
  if (!op || !followsAnyLayout(op) || isa<HintOp, InlineAsmOp>(op) || op->getNumResults() != 1)
    return nullptr;
  if (auto quotient = dyn_cast<arith::DivUIOp>(op))
    if (Value counted = countUp(quotient, axis))
      return counted;

  ImplicitLocOpBuilder b(op->getLoc(), op);
  RankedTensorType type = withExtent(tile, axis, llvm::divideCeil(shapeOf(tile)[axis], step));
  auto everywhere = [&](int64_t value) -> Value {
    return arith::ConstantOp::create(b, DenseElementsAttr::get(type, b.getI32IntegerAttr(value)));
  };
  if (auto range = dyn_cast<RangeOp>(op)) {
    Value places = arith::MulIOp::create(b, RangeOp::create(b, type, 0), everywhere(step));
    return arith::AddIOp::create(b, places, everywhere(range.getStart()));
  }
  if (auto constant = dyn_cast<arith::ConstantOp>(op)) {
    auto same = dyn_cast<SplatElementsAttr>(constant.getValue());
    return same ? arith::ConstantOp::create(b, same.resizeSplat(type)) : Value();
  }

  std::optional<unsigned> own = axis;
  if (auto reshape = dyn_cast<ReshapeOp>(op))
    own = axisBefore(reshape, axis);
  else if (auto permute = dyn_cast<PermuteOp>(op))
    own = permute.getOrder()[axis];
  IRMapping mapping;
  for (Value operand : op->getOperands()) {
    Value part = own ? sample(operand, *own) : nullptr;
    if (!part)
      return nullptr;
    mapping.map(operand, part);
  }
  Value result = b.clone(*op, mapping)->getResult(0);
  result.setType(type);
  return result;
}

/// Each element `count` times over along an axis, for a tile of this type.
static Value repeat(ImplicitLocOpBuilder &b, Value tile, unsigned axis, RankedTensorType type) {
  int64_t own = shapeOf(tile)[axis];
  if (own == 1)
    return BroadcastOp::create(b, type, tile);
  SmallVector<int64_t> shape(shapeOf(tile));
  shape.insert(shape.begin() + axis + 1, 1);
  Value single = ReshapeOp::create(b, type.clone(shape), tile);
  shape[axis + 1] = type.getDimSize(axis) / own;
  return ReshapeOp::create(b, type, BroadcastOp::create(b, type.clone(shape), single));
}

/// Shrinks a load along the axis where that saves the most, and returns whether it did.
static bool shrink(LoadOp load, const RegularityAnalysis &analysis) {
  ArrayRef<int64_t> shape = shapeOf(load);
  unsigned axis = 0;
  int64_t step = 1;
  for (auto [along, extent] : llvm::enumerate(shape)) {
    int64_t same = llvm::PowerOf2Ceil(extent);
    for (Value operand : load->getOperands())
      if (!operand.getDefiningOp<SplatOp>() && !matchPattern(operand, m_Constant()))
        same = std::min(same, int64_t(1) << analysis.of(operand).axes[along].same);
    same = same >= extent ? extent : std::gcd(same, extent);
    if (same > step)
      std::tie(axis, step) = std::pair(along, same);
  }
  if (step == 1)
    return false;

  Sampler sampler(analysis, step);
  auto operands = llvm::map_to_vector(load->getOperands(),
                                      [&](Value operand) { return sampler.sample(operand, axis); });
  if (llvm::is_contained(operands, nullptr))
    return false;
  auto type = cast<RankedTensorType>(load.getType());
  ImplicitLocOpBuilder b(load.getLoc(), load);
  Operation *small = b.clone(*load);
  small->setOperands(operands);
  small->getResult(0).setType(withExtent(load, axis, shape[axis] / step));
  despina::remark(load) << "loaded once for each " << step << " elements that share an address";
  load.replaceAllUsesWith(repeat(b, small->getResult(0), axis, type));
  load.erase();
  return true;
}

namespace despina {

LogicalResult runShrinkLoads(ModuleOp module) {
  func::FuncOp kernel = kernelOf(module);
  if (!holds<arith::DivUIOp, arith::DivSIOp, arith::ShRUIOp, arith::ShRSIOp>(kernel))
    return success();
  // The analysis knows nothing of a smaller load's operands, so each round takes one axis.
  for (bool changed = true; changed;) {
    RegularityAnalysis analysis(kernel);
    SmallVector<LoadOp> loads;
    kernel.walk([&](LoadOp load) {
      if (isTile(load) && !load.getIsVolatile())
        loads.push_back(load);
    });
    // Users first, so that no load's operands have been replaced when it is looked at.
    changed = false;
    for (LoadOp load : llvm::reverse(loads))
      changed |= shrink(load, analysis);
  }
  return success();
}

} // namespace despina
