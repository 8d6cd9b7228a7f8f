// The align-rows pass: full-width accesses for a row that fits in registers but starts unaligned.
//
// Elementwise work and reductions do not care in which order a row's elements stand. So rotate the
// row: if it starts 3 elements past a 16-byte boundary, position i holds element i - 3, and the
// first three positions hold the last three elements. Those are past the mask's limit, so the
// addresses that count go up by one from an aligned start.

#include "passes/Aliasing.h"
#include "passes/HostExprs.h"
#include "passes/LaunchBounds.h"
#include "passes/Remarks.h"
#include "passes/tiling/Misalignment.h"
#include "passes/tiling/Window.h"

#include "mlir/IR/Dominance.h"

using namespace mlir;
using namespace despina::tile;

namespace despina::tiling {

static bool isRow(Value value) { return llvm::product_of(shapeOf(value)) > 1; }

/// The ops that read, write or reduce rows, if all tiles are rows of one length whose order only
/// `arange` tells, and those ops stand in one block. Otherwise none.
static SmallVector<Operation *> findRowOps(func::FuncOp kernel) {
  SmallVector<Operation *> ops;
  ArrayRef<int64_t> shape;
  WalkResult search = kernel.walk([&](Operation *op) {
    bool hasRows = false;
    for (Value tile : llvm::concat<Value>(op->getOperands(), op->getResults())) {
      if (!isRow(tile))
        continue;
      if (shapeOf(tile).size() != 1 || (!shape.empty() && shapeOf(tile) != shape))
        return WalkResult::interrupt();
      shape = shapeOf(tile);
      hasRows = true;
    }
    SplatElementsAttr uniform;
    if (!hasRows || isa<RangeOp, SplatOp, BroadcastOp>(op) ||
        op->hasTrait<OpTrait::Elementwise>() || matchPattern(op, m_Constant(&uniform)))
      return WalkResult::advance();
    ops.push_back(op);
    bool suits = isa<LoadOp, StoreOp, ReduceOp>(op) && op->getBlock() == ops[0]->getBlock();
    return suits ? WalkResult::advance() : WalkResult::interrupt();
  });
  return search.wasInterrupted() ? SmallVector<Operation *>() : ops;
}

/// A launch invariant from which on an access's mask is false.
static std::optional<Polynomial> limitOf(Operation *access, AffineAnalysis &affine) {
  for (const AffineIndex &bound : affine.maskOf(Access::of(access).value_or(Access()).mask).bounds)
    if (bound.strides[0] == 1 && bound.base.allSymbols([](Value symbol) {
          return isa<BlockArgument>(symbol) && isLaunchInvariant(symbol);
        }))
      return -bound.base;
  return std::nullopt;
}

/// Gives each op the rotated form of its operands. Loads then give theirs.
static void rotate(ArrayRef<Operation *> ops, Value coordinates) {
  IRMapping rotated;
  for (Operation *op : ops) {
    Builder builder(op->getLoc(), op);
    SmallVector<Operation *> pending = {op};
    while (!pending.empty()) {
      Operation *next = pending.back();
      auto isMissing = [&](Value operand) {
        return isRow(operand) && !rotated.contains(operand) && !operand.getDefiningOp<LoadOp>();
      };
      if (auto missing = llvm::find_if(next->getOperands(), isMissing);
          missing != next->operand_end()) {
        pending.push_back((*missing).getDefiningOp());
        continue;
      }
      pending.pop_back();
      if (auto range = dyn_cast<RangeOp>(next))
        rotated.map(range.getResult(),
                    apply<arith::AddIOp>(builder, coordinates, range.getStart()));
      else if (next != op)
        builder.clone(*next, rotated);
    }
    for (OpOperand &operand : op->getOpOperands())
      operand.set(rotated.lookupOrDefault(operand.get()));
  }
}

static void alignRows(func::FuncOp kernel) {
  SmallVector<Operation *> ops = findRowOps(kernel);
  auto accesses = llvm::filter_to_vector(ops, llvm::IsaPred<LoadOp, StoreOp>);
  if (accesses.empty())
    return;
  int64_t length = shapeOf(ops[0]->getOperand(0))[0], vector = vectorOf(accesses);
  if (!llvm::isPowerOf2_64(length) || length < 64 * vector)
    return;
  AffineAnalysis affine;
  MisalignedRows rows =
      findMisalignedRows(accesses, 0, length, vector, affine, RegularityAnalysis(kernel));
  DominanceInfo dominance;
  if (rows.pointers.size() < accesses.size() || !rows.start.allSymbols([&](Value symbol) {
        return dominance.properlyDominates(symbol, ops[0]);
      }))
    return;

  // Whatever `top` writes comes before the requirements.
  LaunchBounds launch(kernel);
  Builder top(kernel.getLoc(), &kernel.front(), kernel.front().begin());
  Values room;
  SmallVector<std::pair<Operation *, AffineForm>, 2> aligned;
  for (Operation *access : accesses) {
    std::optional<Polynomial> limit = limitOf(access, affine);
    std::optional<AffineForm> form = affine.formOf(access->getOperand(0));
    if (!limit || !form)
      return;
    room.push_back(
        (-*limit + (length - vector + 1)).materialize(top, top.getLoc(), top.getI64Type()));
    aligned.emplace_back(access, *form);
  }
  if (!launch.require(room))
    return;

  Builder builder(ops[0]->getLoc(), ops[0]);
  Value start = rows.start.base.materialize(builder, builder.getLoc(), builder.getI32Type());
  Value back = apply<arith::SubIOp>(builder, i32(builder, 0),
                                    apply<arith::AndIOp>(builder, start, vector - 1));
  Value early = Span::from(builder, back, length, length, false, false).coordinates;
  rotate(ops, apply<arith::AndIOp>(builder, early, length - 1));
  for (auto &[access, form] : aligned) {
    builder.setInsertionPoint(access);
    Value row =
        AddPtrOp::create(builder, form.pointer,
                         form.base.materialize(builder, builder.getLoc(), builder.getI64Type()));
    Value pointers = AddPtrOp::create(
        builder, SplatOp::create(builder, access->getOperand(0).getType(), row), early);
    access->setOperand(0,
                       HintOp::create(builder, Hint::MultipleOf, ArrayRef<int64_t>{16}, pointers));
    remark(access) << "the row is rotated to start at an aligned address";
  }
}

} // namespace despina::tiling

namespace despina {

LogicalResult runAlignRows(ModuleOp module) {
  tiling::alignRows(kernelOf(module));
  return success();
}

} // namespace despina
