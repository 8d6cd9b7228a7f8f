#include "passes/tiling/Sweep.h"

#include "ir/Options.h"
#include "passes/Remarks.h"
#include "passes/tiling/Misalignment.h"

using namespace mlir;
using namespace despina::tile;

namespace despina::tiling {

/// Elements for each thread in a piece of a dot's result.
constexpr int64_t kDotElements = 64;

/// Elements for each thread in one trip of an interior loop. That is enough loads in flight for the
/// H100's bandwidth, in few enough registers for two blocks of 32 warps to share an SM.
constexpr int64_t kInteriorElements = 16;

//===-- Choosing pieces -----------------------------------------------------------------------===//

Sweep::Sweep(Context &context, const RegularityAnalysis &regularity, Operation *site,
             ValueRange roots, ArrayRef<Operation *> accesses)
    : builder(site->getLoc(), site), context(context), regularity(regularity), site(site),
      shape(shapeOf(roots[0])), accesses(accesses), numWrites(accesses.size()),
      starts(shape.size()) {
  explore(roots);
  order = llvm::to_vector(llvm::reverse(llvm::seq<unsigned>(shape.size())));
  vector = vectorOf(this->accesses);
  if (!this->accesses.empty() && !hasDot) {
    Regularity facts = regularity.of(this->accesses.back()->getOperand(0));
    auto *contiguous = llvm::find_if(
        order, [&](unsigned axis) { return shape[axis] > 1 && facts.axes[axis].span; });
    if (contiguous != order.end())
      std::rotate(order.begin(), contiguous, contiguous + 1);
  }
  choosePieces(1);
}

void Sweep::explore(ValueRange roots) {
  llvm::SetVector<std::pair<Value, unsigned>> reached;
  for (Value root : roots)
    reached.insert({root, true});
  for (size_t next = 0; next < reached.size(); ++next) {
    auto [tile, hasSameCoordinates] = reached[next];
    Operation *op = tile.getDefiningOp();
    if (!isTile(tile) || !op ||
        (op != site && (!context.capacity.isLarge(tile) || context.slots.contains(tile))))
      continue;
    if (isa<ScanOp>(op) && hasSameCoordinates && !firstScan)
      firstScan = cast<ScanOp>(op);
    if (!context.canCompute(op) && op != firstScan)
      continue;
    hasDot |= isa<DotOp>(op);
    if (isa<LoadOp>(op) && hasSameCoordinates)
      accesses.push_back(op);
    bool keepsCoordinates = isElementwise(op) || isa<LoadOp, ScanOp>(op);
    for (Value operand : op->getOperands())
      reached.insert({operand, hasSameCoordinates && keepsCoordinates});
  }
}

void Sweep::choosePieces(int64_t scale) {
  int64_t budget = context.capacity.threads * (hasDot ? kDotElements : vector * scale);
  budget = std::min(budget, context.capacity.maxElements / 2);
  sizes.assign(shape.begin(), shape.end());
  for (auto [rank, axis] : llvm::enumerate(order)) {
    int64_t most = hasDot ? std::min<int64_t>(budget, rank < 2 ? kDotPiece : 1) : budget;
    sizes[axis] = std::min(shape[axis], most);
    budget /= int64_t(llvm::PowerOf2Ceil(sizes[axis]));
  }
}

void Sweep::preferToCutOnly(unsigned axis) {
  // Rows stay long enough to fill whole sectors.
  int64_t budget = context.capacity.threads * vector;
  int64_t others = 1, least = axis == order[0] ? 4 * vector : 1;
  for (auto [other, extent] : llvm::enumerate(shape))
    others *= other == axis ? 1 : int64_t(llvm::PowerOf2Ceil(extent));
  if (hasDot || others * least > std::min(kEnlargement * budget, context.capacity.maxElements / 2))
    return;
  sizes.assign(shape.begin(), shape.end());
  sizes[axis] = std::min(shape[axis], std::max(least, budget / others));
}

unsigned Sweep::innerAxis() const {
  const auto *found = llvm::find_if(order, [&](unsigned axis) { return isCut(axis); });
  return found == order.end() ? order[0] : *found;
}

void Sweep::report() const {
  auto text = [](ArrayRef<int64_t> extents) {
    return llvm::join(llvm::map_range(extents, llvm::itostr), "x");
  };
  remark(site) << "a " << text(shape) << " tile in pieces of " << text(sizes)
               << (isShifted ? ", shifted to aligned addresses" : "");
}

//===-- What the accesses say about an axis ---------------------------------------------------===//

Sweep::Limits Sweep::limitsAlong(unsigned axis, ArrayRef<Operation *> masked) {
  Limits limits{{}, i32(builder, shape[axis]), i32(builder, shape[axis])};
  llvm::SetVector<std::pair<Value, unsigned>> parts;
  for (Operation *op : masked)
    if (std::optional<Access> access = Access::of(op); access && access->mask)
      parts.insert({access->mask, axis});

  for (size_t next = 0; next < parts.size(); ++next) {
    auto [mask, along] = parts[next];
    Operation *op = mask.getDefiningOp();
    if (isa_and_nonnull<arith::AndIOp, BroadcastOp, ReshapeOp>(op)) {
      // Follow the axis to the operand's that has the same extent and the same stride.
      auto strideOf = [](Value tile, size_t index) {
        return llvm::product_of(shapeOf(tile).drop_front(index + 1));
      };
      for (Value operand : op->getOperands())
        for (auto [index, extent] : llvm::enumerate(shapeOf(operand)))
          if (extent == shape[axis] &&
              (isa<ReshapeOp>(op) ? strideOf(operand, index) == strideOf(mask, along)
                                  : index == along))
            parts.insert({operand, index});
    }
    if (!isa_and_nonnull<arith::CmpIOp>(op))
      continue;
    AffineMask form = affine.maskOf(mask);
    if (form.bounds.size() != 1 || form.bounds[0].onlyAxis() != along ||
        form.bounds[0].strides[along] != 1)
      continue;
    Value limit =
        (-form.bounds[0].base).materialize(builder, builder.getLoc(), builder.getI64Type());
    limit = apply<arith::MinSIOp>(builder, apply<arith::MaxSIOp>(builder, limit, 0), shape[axis]);
    limit = builder.createOrFold<arith::TruncIOp>(builder.getI32Type(), limit);
    bool isFirst = limits.comparisons.empty();
    limits.least = isFirst ? limit : apply<arith::MinSIOp>(builder, limits.least, limit);
    limits.most = isFirst ? limit : apply<arith::MaxSIOp>(builder, limits.most, limit);
    limits.comparisons.emplace_back(mask, along);
  }
  return limits;
}

/// By how many elements to start the pieces early, or null. It aligns the largest set of accesses
/// that are misaligned alike. Those that were aligned lose by it, but they are usually parameters
/// that every program reads, and are in the cache.
Value Sweep::misalignment(unsigned axis, Values &aligned) {
  if (sizes[axis] < vector || shape[axis] < 4 * sizes[axis])
    return {};
  MisalignedRows rows = findMisalignedRows(accesses, axis, sizes, vector, affine, regularity);
  if (rows.pointers.empty())
    return {};
  aligned = rows.pointers;
  Polynomial start = rows.start.base;
  for (auto [stride, coordinate] : llvm::zip(rows.start.strides, starts))
    if (!stride.isZero())
      start = start + stride * Polynomial::symbol(coordinate);
  isShifted = true;
  return apply<arith::AndIOp>(
      builder, start.materialize(builder, builder.getLoc(), builder.getI32Type()), vector - 1);
}

//===-- Loops ---------------------------------------------------------------------------------===//

Values Sweep::across(ArrayRef<unsigned> axes, const Window &window, ValueRange carried,
                     function_ref<Values(const Window &, ValueRange)> body) {
  if (axes.empty())
    return body(window, carried);
  unsigned axis = axes.back();
  int64_t size = sizes[axis], extent = shape[axis];
  return emitLoop(builder, i32(builder, 0), i32(builder, extent), size, carried,
                  [&](Value start, ValueRange inner) {
                    starts[axis] = start;
                    Span span = Span::from(builder, start, size, extent, false, extent % size != 0);
                    return across(axes.drop_back(), window.with(axis, span), inner, body);
                  });
}

Values Sweep::acrossOthers(unsigned inner, ValueRange carried,
                           function_ref<Values(const Window &, ValueRange)> body) {
  auto axes =
      llvm::filter_to_vector(order, [&](unsigned axis) { return axis != inner && isCut(axis); });
  return across(axes, Window::whole(shape), carried, body);
}

/// Reorders a trip so that all of its loads are in flight together. Pieces are independent, or the
/// loads could not have been put off until this loop.
static void startLoadsFirst(Block &block) {
  DenseSet<Operation *> early;
  SmallVector<Operation *> late;
  for (Operation &op : llvm::reverse(block)) {
    if (!isa<LoadOp>(op) && !early.contains(&op)) {
      late.push_back(&op);
      continue;
    }
    for (Value operand : op.getOperands())
      early.insert(operand.getDefiningOp());
  }
  for (Operation *op : llvm::reverse(late))
    op->moveBefore(&block, block.end());
}

Values Sweep::along(unsigned axis, const Window &outer, ValueRange carried, Body body,
                    Order wishes) {
  int64_t size = sizes[axis], extent = shape[axis];
  if (!isCut(axis) || hasDot)
    return inOrder(axis, false, outer, carried, body);
  Values aligned;
  Value shift = misalignment(axis, aligned);
  Limits limits = limitsAlong(axis, accesses);

  // Loops count pieces. The first `lead` belong to the edge, which takes them last to first.
  int64_t lead = int64_t(bool(shift)) + int64_t(wishes.startsFull);
  int64_t group =
      std::max<int64_t>(1, kInteriorElements * context.capacity.threads / llvm::product_of(sizes));
  auto piecesBelow = [&](Value coordinate, int64_t rounding) {
    coordinate = apply<arith::AddIOp>(builder, coordinate, rounding);
    return apply<arith::DivUIOp>(
        builder, shift ? apply<arith::AddIOp>(builder, coordinate, shift) : coordinate, size);
  };
  auto startOf = [&](Value piece) {
    Value start = apply<arith::MulIOp>(builder, piece, size);
    return shift ? apply<arith::SubIOp>(builder, start, shift) : start;
  };
  Value interior = apply<arith::MaxSIOp>(
      builder, apply<arith::SubIOp>(builder, piecesBelow(limits.least, 0), lead), 0);
  interior = apply<arith::MulIOp>(builder, apply<arith::DivUIOp>(builder, interior, group), group);
  Value interiorEnd = apply<arith::AddIOp>(builder, interior, lead);
  Value liveEnd = apply<arith::MaxSIOp>(builder, piecesBelow(limits.most, size - 1), interiorEnd);

  auto visit = [&](Value piece, bool mayOverhang, WindowFacts facts, ValueRange values,
                   Value isFirst) {
    // The loops keep enough loads in flight as they are. Running ahead would only cost registers.
    builder.getBlock()->getParentOp()->setAttr(attr::kNumStages, builder.getI32IntegerAttr(1));
    Span span = Span::from(builder, startOf(piece), size, extent, mayOverhang && shift,
                           mayOverhang && extent % size != 0);
    facts.aligned = aligned;
    facts.axis = axis;
    Pieces pieces(context, builder, site, outer.with(axis, span), facts);
    return body(pieces, values, isFirst);
  };

  Value edges = apply<arith::SubIOp>(builder, liveEnd, interior);
  Values values =
      emitLoop(builder, i32(builder, 0), edges, 1, carried, [&](Value trip, ValueRange inner) {
        Value piece = apply<arith::AddIOp>(builder, trip, interior);
        if (lead)
          piece = builder.createOrFold<arith::SelectOp>(
              compare(builder, arith::CmpIPredicate::slt, trip, lead),
              apply<arith::SubIOp>(builder, i32(builder, lead - 1), trip), piece);
        return visit(piece, true, {}, inner, compare(builder, arith::CmpIPredicate::eq, trip, 0));
      });

  values = emitLoop(builder, i32(builder, lead), interiorEnd, group, values,
                    [&](Value first, ValueRange inner) {
                      Values next = inner;
                      for (int64_t n = 0; n < group; ++n)
                        next = visit(apply<arith::AddIOp>(builder, first, n), false,
                                     {limits.comparisons, true}, next, {});
                      startLoadsFirst(*builder.getBlock());
                      return next;
                    });

  if (limits.comparisons.empty())
    return values;
  WindowFacts dead{limits.comparisons, false, {}, axis};
  if (wishes.takeDead) {
    Value start = startOf(liveEnd);
    Pieces one(context, builder, site,
               outer.with(axis, Span::from(builder, start, 1, extent, false, true)), dead);
    if (wishes.takeDead(one, apply<arith::SubIOp>(builder, i32(builder, extent), start)))
      return values;
  }
  return emitLoop(
      builder, liveEnd, piecesBelow(i32(builder, extent), size - 1), 1, values,
      [&](Value piece, ValueRange inner) { return visit(piece, true, dead, inner, {}); });
}

Values Sweep::inOrder(unsigned axis, bool backward, const Window &outer, ValueRange carried,
                      Body body) {
  int64_t size = sizes[axis], extent = shape[axis];
  if (!isCut(axis)) {
    Pieces pieces(context, builder, site, outer);
    return body(pieces, carried, integer(builder, builder.getI1Type(), -1));
  }
  Value end = numWrites == 1 && !backward ? limitsAlong(axis, accesses.front()).least
                                          : i32(builder, extent);
  return emitLoop(builder, i32(builder, 0), end, size, carried, [&](Value done, ValueRange inner) {
    bool isRagged = extent % size != 0;
    Value start =
        backward ? apply<arith::SubIOp>(builder, i32(builder, extent - size), done) : done;
    Span span = Span::from(builder, start, size, extent, isRagged && backward, isRagged);
    Pieces pieces(context, builder, site, outer.with(axis, span));
    return body(pieces, inner, compare(builder, arith::CmpIPredicate::eq, done, 0));
  });
}

} // namespace despina::tiling
