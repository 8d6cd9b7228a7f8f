#include "passes/tiling/Sweep.h"

#include "analysis/Recompute.h"
#include "ir/Options.h"
#include "ir/Remarks.h"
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
    if (auto reshape = dyn_cast_or_null<ReshapeOp>(op)) {
      if (std::optional<unsigned> own = axisBefore(reshape, along))
        parts.insert({reshape.getSource(), *own});
    } else if (isa_and_nonnull<arith::AndIOp, BroadcastOp>(op)) {
      for (Value operand : op->getOperands())
        if (shapeOf(operand)[along] == shape[axis])
          parts.insert({operand, along});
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
    // Where a side of the comparison wraps, nothing is known of any element.
    Value least = limit, most = limit;
    for (const Polynomial &side : form.narrow) {
      Value whole = side.materialize(builder, builder.getLoc(), builder.getI64Type());
      Value fits = builder.createOrFold<arith::CmpIOp>(
          arith::CmpIPredicate::ule, apply<arith::SubIOp>(builder, whole, INT32_MIN),
          integer(builder, builder.getI64Type(), UINT32_MAX));
      least = builder.createOrFold<arith::SelectOp>(fits, least, i32(builder, 0));
      most = builder.createOrFold<arith::SelectOp>(fits, most, i32(builder, shape[axis]));
    }
    bool isFirst = limits.comparisons.empty();
    limits.least = isFirst ? least : apply<arith::MinSIOp>(builder, limits.least, least);
    limits.most = isFirst ? most : apply<arith::MaxSIOp>(builder, limits.most, most);
    limits.zeros = isFirst && least == most ? regularity.zerosIn(form.bounds[0].base) : 0;
    limits.comparisons.emplace_back(mask, along);
  }
  return limits;
}

/// How many elements come before the first aligned one, in the largest set of accesses that are
/// misaligned alike. Those that were aligned lose by starting there, but they are usually
/// parameters that every program reads, and are in the cache.
Value Sweep::unalignedHead(unsigned axis, Values &aligned) {
  MisalignedRows rows = findMisalignedRows(accesses, axis, sizes, vector, affine, regularity);
  if (rows.pointers.empty() || shape[axis] < 2 * sizes[axis])
    return i32(builder, 0);
  aligned = rows.pointers;
  isShifted = true;
  Polynomial start = rows.start.base;
  for (auto [stride, coordinate] : llvm::zip(rows.start.strides, starts))
    if (!stride.isZero())
      start = start + stride * Polynomial::symbol(coordinate);
  return apply<arith::AndIOp>(
      builder, (-start).materialize(builder, builder.getLoc(), builder.getI32Type()), vector - 1);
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
  auto add = [&](Value a, auto b) { return apply<arith::AddIOp>(builder, a, b); };
  auto subtract = [&](Value a, auto b) { return apply<arith::SubIOp>(builder, a, b); };
  // As a product, so that the affine analysis sees that the loops' pieces cannot straddle.
  auto roundDown = [&](Value length, int64_t unit) {
    return apply<arith::MulIOp>(builder, apply<arith::DivUIOp>(builder, length, unit), unit);
  };
  auto isBelow = [&](Value vector, Value limit) {
    return builder.createOrFold<arith::CmpIOp>(
        arith::CmpIPredicate::slt, vector, builder.createOrFold<SplatOp>(vector.getType(), limit));
  };
  auto visit = [&](Span span, WindowFacts facts, ValueRange values, Value isFirst = {}) {
    Pieces pieces(context, builder, site, outer.with(axis, span), facts);
    return body(pieces, values, isFirst);
  };
  Values values = carried;
  auto loop = [&](Value lower, Value upper, int64_t step,
                  function_ref<Values(Value, ValueRange)> trip) {
    values = emitLoop(builder, lower, upper, step, values, [&](Value at, ValueRange inner) {
      // These loops keep enough loads in flight. Running ahead would only cost registers.
      attr::kNumStages.set(builder.getBlock()->getParentOp(), 1);
      return trip(at, inner);
    });
  };

  Value zero = i32(builder, 0), begin = i32(builder, wishes.startsFull ? size : 0);
  if (wishes.startsFull)
    values = visit(Span::from(builder, zero, size, extent, false, false), {}, values,
                   integer(builder, builder.getI1Type(), -1));

  // Lengths count from the origin, the first aligned element, and are whole vectors.
  int64_t unit = axis == order[0] && size >= vector ? vector : 1;
  Values aligned;
  Value head = unit == 1 ? zero : unalignedHead(axis, aligned), origin = add(begin, head);
  auto lengthTo = [&](Value end, int64_t rounding) {
    return roundDown(add(apply<arith::MaxSIOp>(builder, subtract(end, origin), 0), rounding), unit);
  };
  Limits limits = limitsAlong(axis, accesses);
  Value live = lengthTo(limits.least, 0), deadStart = add(origin, lengthTo(limits.most, unit - 1));
  WindowFacts inside{limits.comparisons, true, aligned, axis},
      dead{limits.comparisons, false, aligned, axis};
  auto pieceAt = [&](Value length) {
    return Span::from(builder, add(origin, length), size, extent, false, false);
  };

  auto group = int64_t(llvm::bit_floor<uint64_t>(std::max<int64_t>(
      1, kInteriorElements * context.capacity.threads / llvm::product_of(sizes))));
  Value interior = roundDown(live, group * size);
  loop(zero, interior, group * size, [&](Value at, ValueRange inner) {
    Values next = inner;
    for (int64_t n = 0; n < group; ++n)
      next = visit(pieceAt(add(at, n * size)), inside, next);
    startLoadsFirst(*builder.getBlock());
    return next;
  });
  loop(interior, live, size, [&](Value at, ValueRange inner) {
    Span span = pieceAt(at);
    span.isReal = isBelow(Span{size}.explicitCoordinates(builder), subtract(live, at));
    return visit(span, inside, inner);
  });

  auto isDeadTaken = [&] {
    Span first = Span::from(builder, deadStart, 1, extent, false, true);
    Pieces one(context, builder, site, outer.with(axis, first),
               {limits.comparisons, false, {}, axis});
    return wishes.takeDead(one, subtract(i32(builder, extent), deadStart));
  };
  if (!limits.comparisons.empty() && !(wishes.takeDead && isDeadTaken()))
    loop(deadStart, i32(builder, extent), size, [&](Value start, ValueRange inner) {
      return visit(Span::from(builder, start, size, extent, false, true), dead, inner);
    });

  // Scrap j is element j of the head, or else lies as far past the whole vectors.
  Value scraps = subtract(apply<arith::MinSIOp>(builder, deadStart, extent), add(begin, live));
  bool isEven = aligned.empty() && limits.zeros >= llvm::Log2_64(unit) &&
                limits.least == limits.most && extent % unit == 0 && size % unit == 0;
  if (isEven || matchPattern(scraps, m_Zero()))
    return values;
  if (wishes.narrow && unit > 1)
    values = wishes.narrow(values, unit);
  loop(zero, scraps, size / unit, [&](Value at, ValueRange inner) {
    Value scrap = Span::from(builder, at, size / unit, extent, false, false).coordinates;
    auto from = [&](Value start) {
      return add(scrap, builder.createOrFold<SplatOp>(scrap.getType(), start));
    };
    Value coordinates = from(add(begin, live));
    if (!aligned.empty())
      coordinates =
          arith::SelectOp::create(builder, isBelow(scrap, head), from(begin), coordinates);
    return visit({size / unit, coordinates, isBelow(scrap, scraps)}, {}, inner);
  });
  return values;
}

Values Sweep::inOrder(unsigned axis, bool backward, const Window &outer, ValueRange carried,
                      Body body) {
  int64_t size = sizes[axis], extent = shape[axis];
  if (!isCut(axis)) {
    Pieces pieces(context, builder, site, outer);
    return body(pieces, carried, integer(builder, builder.getI1Type(), -1));
  }
  Value end =
      numWrites == 1 && !backward ? limitsAlong(axis, accesses.front()).most : i32(builder, extent);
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
