// The tile-large pass. Each op that uses up a large tile (a store, a reduction) becomes loops that
// ask for its operands' pieces. The large tiles themselves are then dead.

#include "analysis/LastReads.h"
#include "ir/Options.h"
#include "ir/Remarks.h"
#include "passes/tiling/Combiner.h"
#include "passes/tiling/Prepare.h"
#include "passes/tiling/Sweep.h"

#include "mlir/Analysis/SliceAnalysis.h"
#include "mlir/Dialect/Utils/StructuredOpsUtils.h"
#include "mlir/IR/Iterators.h"

using namespace mlir;
using namespace despina::tile;

namespace despina::tiling {
namespace {

/// A tile that stays whole spills to local memory. Past this many times what fits, it would take
/// minutes to compile.
constexpr int64_t kMaxOverflow = 8;

class Tiler {
public:
  Tiler(func::FuncOp kernel, const Capacity &capacity, Storage storage)
      : context(kernel, capacity, storage), regularity(kernel) {}

  void tile(ArrayRef<Operation *> group);
  /// Emits the loops that write the tiles that other loops read from scratch memory.
  void fillSlots();
  int64_t streamLastPasses();

private:
  void visitAll(Sweep &sweep, function_ref<void(Pieces &)> body);
  void visitScanned(Sweep &sweep, function_ref<void(Pieces &)> body);
  void tileWrites(ArrayRef<Operation *> group);
  void tileReductions(ArrayRef<Operation *> group);
  Values reduceAlong(Sweep &sweep, ArrayRef<Operation *> group, const Window &outer);
  void tileHistogram(HistogramOp histogram);
  void tileAssertion(AssertOp assertion);
  void tileSmallResult(Operation *op);
  void replaceWithSlot(Builder &builder, Value result, Slot slot);

  Context context;
  RegularityAnalysis regularity;
  /// The stores in the loops that stand for each op.
  DenseMap<Operation *, SmallVector<StoreOp>> stores;
};

} // namespace

void Tiler::replaceWithSlot(Builder &builder, Value result, Slot slot) {
  Value whole = slot.load(builder, Window::whole(shapeOf(result)));
  context.slots[whole] = slot;
  result.replaceAllUsesWith(whole);
}

static Values selectEach(Builder &builder, Value condition, ValueRange yes, ValueRange no) {
  Values results;
  for (auto [a, b] : llvm::zip(yes, no))
    results.push_back(builder.createOrFold<arith::SelectOp>(condition, a, b));
  return results;
}

static Value uniform(Builder &builder, RankedTensorType type, TypedAttr value = {}) {
  return arith::ConstantOp::create(builder, value ? SplatElementsAttr::get(type, value)
                                                  : builder.getZeroAttr(type));
}

//===-- Elementwise sinks, and scans ----------------------------------------------------------===//

void Tiler::visitAll(Sweep &sweep, function_ref<void(Pieces &)> body) {
  if (sweep.scan() && Combiner(sweep.scan()).isElementwise()) {
    visitScanned(sweep, body);
  } else {
    unsigned axis = sweep.innerAxis();
    sweep.acrossOthers(axis, {}, [&](const Window &outer, ValueRange) {
      return sweep.along(axis, outer, {},
                         [&](Pieces &pieces, ValueRange, Value) {
                           body(pieces);
                           return Values();
                         },
                         {});
    });
  }
  sweep.report();
}

/// Visits the pieces in the scan's order, and carries its running total from each to the next.
void Tiler::visitScanned(Sweep &sweep, function_ref<void(Pieces &)> body) {
  ScanOp scan = sweep.scan();
  Builder &builder = sweep.builder;
  unsigned axis = scan.getAxis();
  sweep.enlarge();
  Values none;
  for (Type type : scan.getResultTypes())
    none.push_back(uniform(
        builder, Window::whole(sweep.tileOf(type).getShape()).with(axis, {1}).tileOf(type)));

  auto scanPiece = [&](Pieces &pieces, ValueRange totals, Value isFirst) {
    Values sources = pieces.of(scan.getSources()), before, next;
    Values own =
        clone(builder, scan.getOperation(), ValueRange(sources).getTypes(), sources)->getResults();
    for (auto [total, piece] : llvm::zip(totals, own))
      before.push_back(builder.createOrFold<BroadcastOp>(piece.getType(), total));
    Values scanned = selectEach(builder, isFirst, own, Combiner(scan)(builder, before, own));
    int64_t last = scan.getReverse() ? 0 : pieces.window[axis].size - 1;
    for (auto [result, piece, total] : llvm::zip(scan.getResults(), scanned, totals)) {
      pieces.define(result, piece);
      next.push_back(builder.createOrFold<SliceOp>(total.getType(), piece, axis, last, 1));
    }
    body(pieces);
    return next;
  };
  sweep.acrossOthers(axis, {}, [&](const Window &outer, ValueRange) {
    sweep.inOrder(axis, scan.getReverse(), outer, none, scanPiece);
    return Values();
  });
}

void Tiler::tileWrites(ArrayRef<Operation *> group) {
  Values roots;
  for (Operation *op : group)
    llvm::append_range(roots, op->getOperands());
  Operation *site = group[0];
  // A result is needed where the mask is false too, so the mask must not bound the loops.
  bool hasResult = !site->use_empty();
  Sweep sweep(context, regularity, site, roots, hasResult ? ArrayRef<Operation *>() : group);
  Builder &builder = sweep.builder;
  Slot previous = hasResult ? context.storage.allocate(builder, site->getResult(0).getType(),
                                                       "to be updated only once")
                            : Slot();

  visitAll(sweep, [&](Pieces &pieces) {
    for (Operation *op : group) {
      Value whole = Access::of(op).value_or(Access()).mask;
      Value mask = pieces.window.restrict(builder, pieces.of(whole));
      if (mask && matchPattern(mask, m_Zero()))
        continue;
      Values operands = pieces.of(op->getOperands().drop_back(whole ? 1 : 0));
      if (mask)
        operands.push_back(mask);
      Operation *write =
          clone(builder, op,
                op->getNumResults() ? TypeRange(ValueRange(operands[1]).getTypes()) : TypeRange(),
                operands);
      if (auto store = dyn_cast<StoreOp>(write))
        stores[site].push_back(store);
      if (hasResult)
        previous.store(builder, pieces.window, write->getResult(0));
    }
  });
  if (hasResult)
    replaceWithSlot(builder, site->getResult(0), previous);
}

void Tiler::tileAssertion(AssertOp assertion) {
  Sweep sweep(context, regularity, assertion, assertion.getCondition());
  Builder &builder = sweep.builder;
  visitAll(sweep, [&](Pieces &pieces) {
    Value holds = pieces.of(assertion.getCondition());
    if (Value isReal = pieces.window.restrict(builder, {}))
      holds = apply<arith::OrIOp>(builder, holds, apply<arith::XOrIOp>(builder, isReal, -1));
    AssertOp::create(builder, holds, assertion.getMessage(), assertion.getAlways());
  });
}

void Tiler::fillSlots() {
  while (!context.unfilled.empty()) {
    Value tile = context.unfilled.pop_back_val();
    Slot slot = context.slots.at(tile);
    Operation *op = tile.getDefiningOp();
    Sweep sweep(context, regularity, op, tile);
    if (isa<ScanOp>(op) && !Combiner(op).isElementwise()) {
      sweep.builder.setInsertionPointAfter(op);
      slot.store(sweep.builder, Window::whole(shapeOf(tile)), tile);
      continue;
    }
    visitAll(sweep, [&](Pieces &pieces) {
      slot.store(sweep.builder, pieces.window,
                 isa<ScanOp>(op) ? pieces.of(tile) : pieces.compute(tile));
    });
  }
}

/// On the H100 this is worth a tenth of a long softmax's time. Returns the bytes that are read
/// again.
int64_t Tiler::streamLastPasses() {
  int64_t bytes = 0;
  for (auto &[whole, pieces] : context.reads) {
    auto isEarlier = [&](auto &a, auto &b) { return context.rereads.isBefore(a.first, b.first); };
    Operation *last = llvm::max_element(pieces, isEarlier)->first;
    if (last == llvm::min_element(pieces, isEarlier)->first)
      continue;
    remark(whole) << "read again for each pass over it";
    for (auto [site, piece] : pieces)
      if (site == last)
        evictFirst(piece);
    llvm::for_each(stores[last], evictFirst<StoreOp>);
    Value row = whole->getResult(0);
    bytes += llvm::product_of(shapeOf(row)) * elementBytes(row.getType());
  }
  return bytes;
}

//===-- Sinks with a result -------------------------------------------------------------------===//

static bool dependsOn(Value value, Value source) {
  llvm::SetVector<Operation *> users;
  getForwardSlice(source, &users);
  return value == source || users.contains(value.getDefiningOp());
}

/// Reduces other tiles with an op's combiner.
static Values reduceLike(Builder &builder, Operation *op, ValueRange sources, unsigned axis) {
  Window left = Window::whole(shapeOf(sources[0])).with(axis, {1});
  auto types =
      llvm::map_to_vector(sources.getTypes(), [&](Type type) -> Type { return left.tileOf(type); });
  ReduceOp reduce = clone(builder, cast<ReduceOp>(op), types, sources);
  reduce.setAxis(axis);
  return reduce.getResults();
}

/// Each element of a piece-sized accumulator takes in its counterpart from every piece, so threads
/// only meet once, after the loops. Gives the results of all the reductions, one after the other.
Values Tiler::reduceAlong(Sweep &sweep, ArrayRef<Operation *> group, const Window &outer) {
  Builder &builder = sweep.builder;
  unsigned axis = cast<ReduceOp>(group[0]).getAxis();
  auto eachMember = [&](ValueRange all, function_ref<Values(Operation *, ValueRange)> step) {
    Values results;
    for (Operation *op : group)
      results.append(step(op, all.slice(results.size(), op->getNumOperands())));
    return results;
  };

  // Without an identity to start from, the accumulator is the first piece.
  bool startsFull = !sweep.isCut(axis) || !llvm::all_of(group, [](Operation *op) {
    return bool(Combiner(op).identity());
  });
  Values start;
  for (Operation *op : group)
    for (Type type : op->getOperandTypes())
      start.push_back(uniform(builder, sweep.tileOf(type), Combiner(op).identity()));

  auto accumulate = [&](Pieces &pieces, ValueRange all, Value isFirst) {
    Value isReal = pieces.window[axis].isReal;
    return eachMember(all, [&](Operation *op, ValueRange sofar) {
      Values piece = pieces.of(op->getOperands()), next = Combiner(op)(builder, sofar, piece);
      if (isReal)
        next = selectEach(builder, pieces.window.spread(builder, isReal, axis), next, sofar);
      return startsFull && isFirst ? selectEach(builder, isFirst, piece, next) : next;
    });
  };

  // Where the masks are false the elements are usually all one value, such as exp(-inf - max).
  DenseMap<Operation *, Value> dead;
  Value hasDead;
  auto takeDead = [&](Pieces &one, Value count) {
    for (Operation *op : group) {
      Value element = Combiner(op).canRepeat() ? one.of(op->getOperand(0)) : Value();
      if (!element || dependsOn(element, one.window[axis].coordinates))
        return false;
      dead[op] = Combiner(op).repeat(builder, element, count);
    }
    hasDead = compare(builder, arith::CmpIPredicate::sgt, count, 0);
    return true;
  };

  // Neighbours along the axis are in one thread, so this takes no exchange.
  auto narrow = [&](ValueRange all, int64_t factor) {
    Window shorter = Window::whole(shapeOf(all[0]));
    shorter[axis].size /= factor;
    Window split = shorter;
    split.insert(split.begin() + axis + 1, {factor});
    auto reshaped = [&](ValueRange tiles, const Window &shape) {
      return llvm::map_to_vector(tiles, [&](Value tile) -> Value {
        return ReshapeOp::create(builder, shape.tileOf(tile.getType()), tile);
      });
    };
    return eachMember(all, [&](Operation *op, ValueRange wide) -> Values {
      return reshaped(reduceLike(builder, op, reshaped(wide, split), axis + 1), shorter);
    });
  };

  Values all = sweep.along(axis, outer, start, accumulate, {startsFull, takeDead, narrow});
  return eachMember(all, [&](Operation *op, ValueRange partial) -> Values {
    Values results = reduceLike(builder, op, partial, axis);
    return hasDead ? selectEach(builder, hasDead, Combiner(op)(builder, results, dead[op]), results)
                   : results;
  });
}

void Tiler::tileReductions(ArrayRef<Operation *> group) {
  Values sources, results;
  for (Operation *op : group) {
    llvm::append_range(sources, op->getOperands());
    llvm::append_range(results, op->getResults());
  }
  unsigned axis = cast<ReduceOp>(group[0]).getAxis();
  Sweep sweep(context, regularity, group[0], sources);
  Builder &builder = sweep.builder;
  sweep.preferToCutOnly(axis);

  Window whole = Window::whole(shapeOf(sources[0]));
  if (llvm::none_of(llvm::seq<unsigned>(whole.size()),
                    [&](unsigned other) { return other != axis && sweep.isCut(other); })) {
    for (auto [result, reduced] : llvm::zip(results, reduceAlong(sweep, group, whole)))
      result.replaceAllUsesWith(reduced);
  } else {
    auto slots = llvm::map_to_vector(results, [&](Value result) {
      return context.storage.allocate(builder, result.getType(), "to be put together from pieces");
    });
    sweep.acrossOthers(axis, {}, [&](const Window &outer, ValueRange) {
      for (auto [slot, reduced] : llvm::zip(slots, reduceAlong(sweep, group, outer)))
        slot.store(builder, outer.with(axis, {1}), reduced);
      return Values();
    });
    for (auto [result, slot] : llvm::zip(results, slots))
      replaceWithSlot(builder, result, slot);
  }
  sweep.report();
}

void Tiler::tileHistogram(HistogramOp histogram) {
  Sweep sweep(context, regularity, histogram, histogram->getOperands());
  Builder &builder = sweep.builder;
  sweep.enlarge();
  auto count = [&](Pieces &pieces, ValueRange counts, Value) {
    Value source = pieces.of(histogram.getSource());
    Value mask = pieces.window.restrict(builder, pieces.of(histogram.getMask()));
    return Values{apply<arith::AddIOp>(
        builder, counts[0], HistogramOp::create(builder, histogram.getType(), source, mask))};
  };
  histogram.replaceAllUsesWith(sweep.inOrder(0, false,
                                             Window::whole(shapeOf(histogram.getSource())),
                                             uniform(builder, histogram.getType()), count)[0]);
  sweep.report();
}

/// A slice, a gather or a dot whose result fits.
void Tiler::tileSmallResult(Operation *op) {
  Value result = op->getResult(0);
  ArrayRef<int64_t> shape = shapeOf(result);
  Builder builder(op->getLoc(), op);
  // A skinny product's other operand is large even for one step along K.
  if (isa<DotOp>(op) &&
      llvm::sum_of(shape.take_back(2)) * llvm::product_of(shape.drop_back(2)) > 4 * kDotPiece) {
    Slot slot =
        context.storage.allocate(builder, result.getType(), "to be put together from pieces");
    Sweep sweep(context, regularity, op, result);
    visitAll(sweep, [&](Pieces &pieces) {
      slot.store(sweep.builder, pieces.window, pieces.compute(result));
    });
    replaceWithSlot(builder, result, slot);
    return;
  }
  result.replaceAllUsesWith(Pieces(context, builder, op, Window::whole(shape)).compute(result));
  if (isa<DotOp>(op))
    remark(op) << "multiplied in steps along K";
}

void Tiler::tile(ArrayRef<Operation *> group) {
  TypeSwitch<Operation *>(group[0])
      .Case<StoreOp, AtomicOp>([&](auto) { tileWrites(group); })
      .Case([&](ReduceOp) { tileReductions(group); })
      .Case([&](HistogramOp histogram) { tileHistogram(histogram); })
      .Case([&](AssertOp assertion) { tileAssertion(assertion); })
      .Case<SliceOp, GatherOp, DotOp>([&](Operation *op) { tileSmallResult(op); });
}

/// Erases what is dead, and speaks of the first op that still needs a whole large tile.
static LogicalResult checkWhatIsLeft(func::FuncOp kernel, const Capacity &capacity) {
  Operation *culprit = nullptr;
  int64_t elements = 0;
  kernel.walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) {
    if (isOpTriviallyDead(op))
      return op->erase();
    for (Value tile : llvm::concat<Value>(op->getOperands(), op->getResults())) {
      int64_t count = llvm::product_of(shapeOf(tile));
      bool isCause =
          isa<PrintOp, InlineAsmOp, ReduceOp, ScanOp, HistogramOp, CompareExchangeOp>(op);
      if (isCause && capacity.isLarge(tile) && count >= elements)
        std::tie(culprit, elements) = std::pair(op, count);
    }
  });
  if (!culprit)
    return success();
  bool isHopeless = elements > kMaxOverflow * capacity.maxElements;
  InFlightDiagnostic message = isHopeless ? emitError(culprit->getLoc()) : remark(culprit);
  message << "this " << culprit->getName().stripDialect()
          << " cannot be done in pieces, and its tile of " << elements
          << " elements is larger than the " << capacity.maxElements << " that fit in registers";
  return failure(isHopeless);
}

} // namespace despina::tiling

namespace despina {

LogicalResult runTileLarge(ModuleOp module) {
  using namespace tiling;
  func::FuncOp kernel = kernelOf(module);
  Capacity capacity(kernel);
  Storage storage(capacity.scratchBytes);
  countInMemory(kernel, capacity, storage);
  carryInMemory(kernel, capacity, storage);
  reduceBeforeFlattening(kernel, capacity);
  auto groups = gatherSinks(kernel, capacity);
  if (!groups.empty()) {
    Tiler tiler(kernel, capacity, storage);
    for (ArrayRef<Operation *> group : groups)
      tiler.tile(group);
    tiler.fillSlots();
    int64_t lone = KernelOptions::of(kernel).target->tuning.loneRowBytes;
    if (int64_t bytes = tiler.streamLastPasses(); lone && bytes >= lone && bytes <= 2 * lone)
      attr::kLoneBlocks.set(kernel->getParentOp());
  }
  // The sinks stay until now, as the record of what the program wrote and when.
  for (ArrayRef<Operation *> group : llvm::reverse(groups))
    for (Operation *op : group)
      op->erase();
  return checkWhatIsLeft(kernel, capacity);
}

} // namespace despina
