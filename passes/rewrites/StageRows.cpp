// The stage-rows pass. See Passes.td.

#include "analysis/Aliasing.h"
#include "analysis/Loops.h"
#include "ir/Remarks.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace despina;
using namespace despina::tile;

namespace {

constexpr int64_t kLeastTrips = 8, kMostTrips = 32;
/// For a whole kernel. A multiprocessor still holds eight such blocks.
constexpr int64_t kMostBytes = 24 << 10;
/// Products of so many rows fill shared memory with rings.
constexpr int64_t kLargeRows = 64;

/// Whether a vector is repeated along another axis, so that many threads read each element.
bool isSpread(Value vector) {
  return llvm::any_of(vector.getUsers(), [](Operation *user) {
    return isa<BroadcastOp>(user) ||
           (isa<ReshapeOp, arith::ExtFOp>(user) && isSpread(user->getResult(0)));
  });
}

/// Writes the scalars and vectors of a loop's body as matrices with a row for each trip.
class AllTrips {
public:
  AllTrips(ImplicitLocOpBuilder &b, scf::ForOp loop, int64_t trips, int64_t width)
      : b(b), loop(loop), shape{trips, width} {}

  /// It moves what is the same on every trip out of the loop.
  static bool canWrite(Value value, scf::ForOp loop);
  /// A null value stays null.
  Value of(Value value);
  /// Each element's trip for axis 0, and its place in the vector for axis 1.
  Value numbers(unsigned axis, Type element);
  RankedTensorType tileOf(Type element) const { return RankedTensorType::get(shape, element); }

private:
  Value spread(Value vector, unsigned axis);

  ImplicitLocOpBuilder &b;
  scf::ForOp loop;
  std::array<int64_t, 2> shape;
  DenseMap<Value, Value> written;
};

bool AllTrips::canWrite(Value value, scf::ForOp loop) {
  constexpr unsigned kMostValues = 64;
  SetVector<Value> needed;
  needed.insert(value);
  for (unsigned next = 0; next < needed.size(); ++next) {
    Value each = needed[next];
    if (!each || each == loop.getInductionVar() || moveOutOf(loop, each))
      continue;
    Operation *op = each.getDefiningOp();
    if (!op || next > kMostValues || !canRunAnywhere(op) || op->getNumResults() != 1 ||
        !(isa<SplatOp>(op) ||
          (isa<arith::ArithDialect>(op->getDialect()) && op->getNumOperands()) ||
          isa<AddPtrOp>(op)))
      return false;
    needed.insert_range(op->getOperands());
  }
  return true;
}

Value AllTrips::spread(Value vector, unsigned axis) {
  Type element = getElementTypeOrSelf(vector);
  std::array<int64_t, 2> thin = shape;
  thin[1 - axis] = 1;
  return BroadcastOp::create(b, tileOf(element),
                             ReshapeOp::create(b, RankedTensorType::get(thin, element), vector));
}

Value AllTrips::numbers(unsigned axis, Type element) {
  Value range = RangeOp::create(b, RankedTensorType::get(shape[axis], b.getI32Type()), 0);
  if (element != b.getI32Type())
    range = arith::ExtSIOp::create(b, withElement(range.getType(), element), range);
  return spread(range, axis);
}

Value AllTrips::of(Value value) {
  if (!value || written.contains(value))
    return written.lookup(value);
  Type element = getElementTypeOrSelf(value);
  Value matrix;
  if (value == loop.getInductionVar()) {
    matrix = arith::AddIOp::create(b, of(loop.getLowerBound()), numbers(0, element));
  } else if (loop.isDefinedOutsideOfLoop(value)) {
    matrix = isTile(value) ? spread(value, 1) : SplatOp::create(b, tileOf(element), value);
  } else if (auto splat = value.getDefiningOp<SplatOp>()) {
    matrix = of(splat.getSource());
  } else {
    Operation *op = value.getDefiningOp();
    IRMapping operands;
    for (Value operand : op->getOperands())
      operands.map(operand, of(operand));
    matrix = b.clone(*op, operands)->getResult(0);
    matrix.setType(tileOf(element));
  }
  return written[value] = matrix;
}

/// Returns the store that fills the table.
StoreOp stage(LoadOp load, scf::ForOp loop, int64_t trips) {
  ImplicitLocOpBuilder b(load.getLoc(), loop);
  int64_t width = llvm::product_of(shapeOf(load));
  Type element = getElementTypeOrSelf(load), i32 = b.getI32Type();
  Type counter = loop.getStep().getType();
  AllTrips all(b, loop, trips, width);
  Value exists = arith::CmpIOp::create(b, arith::CmpIPredicate::slt, all.numbers(0, counter),
                                       all.of(tripCountOf(b, loop)));
  if (load.getMask())
    exists = arith::AndIOp::create(b, exists, all.of(load.getMask()));
  Value rows = LoadOp::create(b, all.tileOf(element), all.of(load.getPtr()), exists,
                              all.of(load.getOther()), load.getCache(), load.getEviction());
  auto table = ScratchOp::create(b, PointerType::get(element), trips * width, /*shared=*/true);
  Value length = arith::ConstantIntOp::create(b, width, 32);
  Value offsets = arith::AddIOp::create(
      b, arith::MulIOp::create(b, all.numbers(0, i32), all.of(length)), all.numbers(1, i32));
  auto fill = StoreOp::create(b, AddPtrOp::create(b, all.of(table), offsets), rows, Value());

  b.setInsertionPoint(load);
  Value trip = arith::SubIOp::create(b, loop.getInductionVar(), loop.getLowerBound());
  if (counter != i32)
    trip = arith::TruncIOp::create(b, i32, trip);
  Value row = AddPtrOp::create(b, table, arith::MulIOp::create(b, trip, length));
  Value places = ReshapeOp::create(b, withElement(load.getType(), i32),
                                   RangeOp::create(b, RankedTensorType::get(width, i32), 0));
  Value pointers = AddPtrOp::create(
      b, SplatOp::create(b, withElement(load.getType(), row.getType()), row), places);
  despina::remark(load) << "the rows of all trips are loaded at once, into shared memory";
  load->replaceAllUsesWith(LoadOp::create(b, load.getType(), pointers, Value(), Value()));
  load.erase();
  return fill;
}

} // namespace

namespace despina {

LogicalResult runStageRows(ModuleOp module) {
  func::FuncOp kernel = kernelOf(module);
  Aliasing aliasing(kernel);
  if (anyOp(kernel, [&](Operation *op) {
        return aliasing.synchronizes(op) ||
               (isa<DotOp>(op) && shapeOf(op->getResult(0)).drop_back().back() >= kLargeRows);
      }))
    return success();
  SmallVector<scf::ForOp> loops;
  kernel.walk([&](scf::ForOp loop) { loops.push_back(loop); });
  int64_t left = kMostBytes;
  for (scf::ForOp loop : loops) {
    int64_t trips = mostTripsOf(loop).value_or(0);
    if (trips < kLeastTrips || trips > kMostTrips || !matchPattern(loop.getStep(), m_One()) ||
        elementBytes(loop.getStep().getType()) < 4 || holds<DotOp, AssertOp>(loop))
      continue;
    SmallVector<StoreOp> fills;
    for (LoadOp load : llvm::to_vector(loop.getOps<LoadOp>())) {
      int64_t width = llvm::product_of(shapeOf(load));
      if (!llvm::is_contained(shapeOf(load), width) || !isa<FloatType>(getElementTypeOrSelf(load)))
        continue;
      int64_t bytes = trips * width * elementBytes(load.getType());
      if (bytes <= left && isSpread(load) && !load.getIsVolatile() && sweepsOwnPart(load, loop) &&
          !aliasing.isWritten(load.getPtr()) &&
          llvm::all_of(load->getOperands(), [&](Value x) { return AllTrips::canWrite(x, loop); })) {
        left -= bytes;
        fills.push_back(stage(load, loop, trips));
      }
    }
    // The loads start early and together, and nothing waits for them until the loop.
    for (StoreOp fill : fills) {
      fill->moveBefore(loop);
      moveUp(fill.getValue().getDefiningOp());
    }
  }
  return success();
}

} // namespace despina
