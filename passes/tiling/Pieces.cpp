#include "passes/tiling/Pieces.h"

#include "analysis/Affine.h"

#include "mlir/Dialect/Utils/StructuredOpsUtils.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace despina::tile;

namespace despina::tiling {

/// Past these a tile is kept rather than computed again, so that code grows with the kernel's
/// length and not with its square.
constexpr unsigned kMaxDepth = 200, kMaxRecomputations = 8, kMaxWindows = 8;

bool Context::canCompute(Operation *op) const {
  if (!op || !rereads.isOriginal(op))
    return false;
  if (auto constant = dyn_cast<arith::ConstantOp>(op))
    return isa<SplatElementsAttr>(constant.getValue());
  return (isElementwise(op) && isMemoryEffectFree(op)) ||
         isa<RangeOp, SplatOp, BroadcastOp, ReshapeOp, PermuteOp, SliceOp, ConcatOp, GatherOp,
             LoadOp, DotOp>(op);
}

bool Context::shiftsWindows(Value tile) {
  Operation *op = tile.getDefiningOp();
  if (!isTile(tile) || !canCompute(op) || slots.contains(tile))
    return false;
  if (auto known = shifting.find(tile); known != shifting.end())
    return known->second;
  bool shifts = isa<SliceOp, ConcatOp>(op) ||
                llvm::any_of(op->getOperands(), [&](Value from) { return shiftsWindows(from); });
  return shifting[tile] = shifts;
}

Slot Context::slotOf(Value tile, StringRef reason) {
  if (auto found = slots.find(tile); found != slots.end())
    return found->second;
  Builder builder(tile.getLoc(), tile.getContext());
  Operation *op = tile.getDefiningOp();
  bool needsLoop = capacity.isLarge(tile) && (canCompute(op) || isa_and_nonnull<ScanOp>(op));
  needsLoop ? builder.setInsertionPoint(op) : builder.setInsertionPointAfterValue(tile);
  Slot slot = storage.allocate(builder, tile.getType(), reason);
  if (needsLoop)
    unfilled.push_back(tile);
  else
    slot.store(builder, Window::whole(shapeOf(tile)), tile);
  return slots[tile] = slot;
}

Values Pieces::of(ValueRange tiles) {
  return llvm::map_to_vector(tiles, [&](Value tile) { return of(tile); });
}

StringRef Pieces::reasonToKeep(Value tile, const Window &part) {
  Operation *op = tile.getDefiningOp();
  if (context.slots.contains(tile) || !context.canCompute(op))
    return "to be read in pieces";
  if (auto load = dyn_cast<LoadOp>(op)) {
    bool isInPlace = part == window && !isRepeated;
    return context.rereads.isUnchanged(load, site, isInPlace)
               ? ""
               : "as the array may change before its last use";
  }
  if (isa<DotOp>(op) && (isRepeated || !context.capacity.isLarge(tile)))
    return "to be multiplied only once";
  bool isData = isElementwise(op) && isa<FloatType>(getElementTypeOrSelf(tile));
  if (isData)
    context.computedAt[tile].insert(site);
  if (depth > kMaxDepth || (isData && context.computedAt[tile].size() > kMaxRecomputations))
    return "rather than computed yet again";
  // Slices of slices would multiply the windows at every step.
  if (known[tile].size() >= kMaxWindows && isElementwise(op) && context.shiftsWindows(tile))
    return "rather than computed for yet another slice";
  return "";
}

Value Pieces::of(Value tile, const Window &part) {
  if (!tile || !isTile(tile) || (part.isWhole() && !context.capacity.isLarge(tile)))
    return tile;
  for (const auto &[other, piece] : known[tile])
    if (other == part)
      return piece;
  for (auto [comparison, axis] : facts.decided)
    if (tile == comparison && part[axis].coordinates == window[facts.axis].coordinates)
      return integer(builder, part.tileOf(tile.getType()), facts.answer ? -1 : 0);

  llvm::SaveAndRestore deeper(depth, depth + 1);
  Location outer = builder.getLoc();
  builder.setLoc(tile.getLoc());
  StringRef reason = reasonToKeep(tile, part);
  Value piece =
      reason.empty() ? compute(tile, part) : context.slotOf(tile, reason).load(builder, part);
  // Offsets that went through scratch memory are no longer a run, and have no start to promise.
  auto isRun = [&] {
    std::optional<AffineForm> form = AffineAnalysis().formOf(piece);
    return form && form->strides[facts.axis] == 1;
  };
  if (part == window && llvm::is_contained(facts.aligned, tile) && isRun()) {
    SmallVector<int64_t> amounts(part.size(), 1);
    amounts[facts.axis] = 16;
    piece = HintOp::create(builder, Hint::MultipleOf, amounts, piece);
  }
  builder.setLoc(outer);
  known[tile].emplace_back(part, piece);
  return piece;
}

Value Pieces::compute(Value tile, const Window &part) {
  RankedTensorType type = part.tileOf(tile.getType());
  return TypeSwitch<Operation *, Value>(tile.getDefiningOp())
      .Case([&](arith::ConstantOp constant) {
        return arith::ConstantOp::create(
            builder, cast<DenseElementsAttr>(constant.getValue()).resizeSplat(type));
      })
      .Case([&](RangeOp range) {
        return apply<arith::AddIOp>(builder, part[0].explicitCoordinates(builder),
                                    range.getStart());
      })
      .Case([&](SplatOp splat) { return builder.createOrFold<SplatOp>(type, splat.getSource()); })
      // A promise about aligned groups need not hold of a window, which may start anywhere.
      .Case([&](HintOp hint) { return of(hint.getSource(), part); })
      .Case([&](BroadcastOp broadcast) {
        Window source = part;
        llvm::SaveAndRestore repeats(isRepeated);
        for (auto [span, extent] : llvm::zip(source, shapeOf(broadcast.getSource()))) {
          if (extent == 1) {
            isRepeated |= bool(span.coordinates);
            span = {1};
          }
        }
        return builder.createOrFold<BroadcastOp>(type, of(broadcast.getSource(), source));
      })
      .Case([&](PermuteOp permute) {
        Window source = part;
        for (auto [span, axis] : llvm::zip(part, permute.getOrder()))
          source[axis] = span;
        return builder.createOrFold<PermuteOp>(type, of(permute.getSource(), source),
                                               permute.getOrder());
      })
      .Case([&](SliceOp slice) {
        Span span = part[slice.getAxis()];
        Value steps =
            apply<arith::MulIOp>(builder, span.explicitCoordinates(builder), slice.getStep());
        span.coordinates = apply<arith::AddIOp>(builder, steps, slice.getStart());
        return of(slice.getSource(), part.with(slice.getAxis(), span));
      })
      .Case([&](GatherOp gather) {
        return context.slotOf(gather.getSource(), "to be gathered from")
            .load(builder, part, gather.getAxis(), of(gather.getIndices(), part));
      })
      .Case<LoadOp, ReshapeOp, ConcatOp, DotOp>([&](auto op) { return compute(op, part); })
      .Default([&](Operation *) { return computeElementwise(cast<OpResult>(tile), part); });
}

Value Pieces::computeElementwise(OpResult result, const Window &part) {
  Operation *op = result.getOwner();
  auto operands =
      llvm::map_to_vector(op->getOperands(), [&](Value operand) { return of(operand, part); });
  auto types = llvm::map_to_vector(op->getResultTypes(),
                                   [&](Type type) -> Type { return part.tileOf(type); });
  Operation *piece = clone(builder, op, types, operands);
  // Folding at once lets a mask that is known to be false keep its load from being made at all.
  Values folded;
  if (succeeded(builder.tryFold(piece, folded)) && !folded.empty()) {
    piece->erase();
    return folded[result.getResultNumber()];
  }
  for (auto [sibling, made] : llvm::zip(op->getResults(), piece->getResults()))
    if (sibling != result)
      known[sibling].emplace_back(part, made);
  return piece->getResult(result.getResultNumber());
}

Value Pieces::compute(LoadOp load, const Window &part) {
  RankedTensorType type = part.tileOf(load.getType());
  Value mask = part.restrict(builder, of(load.getMask(), part)), other = of(load.getOther(), part);
  if (mask && matchPattern(mask, m_Zero()))
    return other ? other : arith::ConstantOp::create(builder, builder.getZeroAttr(type));
  auto piece = LoadOp::create(builder, type, of(load.getPtr(), part), mask, other, load.getCache(),
                              load.getEviction(), load.getIsVolatile());
  if (!isRepeated)
    context.reads[load].emplace_back(site, piece);
  return piece;
}

Value Pieces::compute(ReshapeOp reshape, const Window &part) {
  auto isAxis = [](int64_t extent) { return extent != 1; };
  ArrayRef<int64_t> from = shapeOf(reshape.getSource()), to = shapeOf(reshape);
  if (llvm::filter_to_vector(from, isAxis) != llvm::filter_to_vector(to, isAxis)) {
    Slot slot = context.slotOf(reshape.getSource(), "to be reshaped");
    return Slot{slot.memory, reshape.getType()}.load(builder, part);
  }
  // Only axes of extent one come and go, so the others keep their spans.
  Window source = Window::whole(from);
  size_t next = 0;
  for (Span &span : source) {
    if (span.size == 1)
      continue;
    while (to[next] == 1)
      ++next;
    span = part[next++];
  }
  Window narrow = part;
  for (auto [span, extent] : llvm::zip(narrow, to))
    if (extent == 1)
      span = {1};
  Value piece = builder.createOrFold<ReshapeOp>(narrow.tileOf(reshape.getType()),
                                                of(reshape.getSource(), source));
  return builder.createOrFold<BroadcastOp>(part.tileOf(reshape.getType()), piece);
}

Value Pieces::compute(ConcatOp concat, const Window &part) {
  unsigned axis = concat.getAxis();
  int64_t boundary = shapeOf(concat.getLhs())[axis];
  Span span = part[axis];
  if (!span.coordinates) {
    Value lhs = of(concat.getLhs(), part.with(axis, {boundary}));
    Value rhs = of(concat.getRhs(), part.with(axis, {span.size - boundary}));
    return ConcatOp::create(builder, part.tileOf(concat.getType()), lhs, rhs, axis);
  }
  auto side = [&](Value source, Value coordinates, Value isHere) {
    Value isReal = span.isReal ? apply<arith::AndIOp>(builder, span.isReal, isHere) : isHere;
    return of(source, part.with(axis, {span.size, coordinates, isReal}));
  };
  Value isLeft = compare(builder, arith::CmpIPredicate::slt, span.coordinates, boundary);
  Value isRight = compare(builder, arith::CmpIPredicate::sge, span.coordinates, boundary);
  Value lhs = side(concat.getLhs(), span.coordinates, isLeft);
  Value rhs =
      side(concat.getRhs(), apply<arith::SubIOp>(builder, span.coordinates, boundary), isRight);
  return arith::SelectOp::create(builder, part.spread(builder, isLeft, axis), lhs, rhs);
}

Value Pieces::compute(DotOp dot, const Window &part) {
  unsigned rows = part.size() - 2, columns = rows + 1;
  int64_t extent = shapeOf(dot.getLhs()).back();
  int64_t step = Capacity::depthOf(dot, part[rows].size, part[columns].size);

  auto multiply = [&](Span inner, Value acc) -> Value {
    Pieces operands(context, builder, site, window);
    operands.isRepeated = true;
    operands.depth = depth;
    auto operand = [&](Value tile, unsigned axis) -> Value {
      Window source = part.with(axis, inner);
      Value piece = operands.of(tile, source);
      auto transposed = piece.getDefiningOp<PermuteOp>();
      auto load = (transposed ? transposed.getSource() : piece).getDefiningOp<LoadOp>();
      if (!inner.isReal || (load && !load.getOther()))
        return piece;
      Value zero = arith::ConstantOp::create(builder, builder.getZeroAttr(piece.getType()));
      return arith::SelectOp::create(builder, source.spread(builder, inner.isReal, axis), piece,
                                     zero);
    };
    Value lhs = operand(dot.getLhs(), columns), rhs = operand(dot.getRhs(), rows);
    return clone(builder, dot, acc.getType(), {lhs, rhs, acc}).getResult();
  };

  Value acc = of(dot.getAcc(), part);
  if (extent <= step)
    return multiply({extent}, acc);
  return emitLoop(
      builder, i32(builder, 0), i32(builder, extent), step, acc, [&](Value start, ValueRange sum) {
        return Values{
            multiply(Span::from(builder, start, step, extent, false, extent % step != 0), sum[0])};
      })[0];
}

} // namespace despina::tiling
