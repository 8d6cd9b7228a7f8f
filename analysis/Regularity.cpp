#include "analysis/Regularity.h"

#include "ir/Dialect.h"
#include "ir/Options.h"

#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace despina;
using namespace despina::tile;

using Axis = Regularity::Axis;
constexpr uint8_t kAll = Regularity::kAll;
constexpr unsigned kLevels = Regularity::kLevels;

static uint8_t capped(int bits) { return std::clamp<int>(bits, 0, kAll); }
static uint8_t zerosOf(int64_t value) { return capped(llvm::countr_zero<uint64_t>(value)); }

/// The logarithm of the step by which a type's elements count up.
static unsigned unitOf(Type type) {
  bool isPointer = isa<PointerType>(getElementTypeOrSelf(type));
  return isPointer ? llvm::Log2_32(elementBytes(pointeeTypeOf(type))) : 0;
}

static std::optional<int64_t> constantOf(Value value) {
  APInt constant;
  if (auto splat = value.getDefiningOp<SplatOp>())
    value = splat.getSource();
  return matchPattern(value, m_ConstantInt(&constant)) ? constant.trySExtValue() : std::nullopt;
}

uint8_t Axis::alignedSpan(unsigned unit) const {
  uint8_t level = span;
  while (level > 0 && zerosAt(level) < level + unit)
    --level;
  return level;
}

static Axis constantAxis(uint8_t zeros) {
  Axis axis{0, kAll};
  axis.zeros.fill(zeros);
  return axis;
}

static Regularity uniform(uint8_t zeros, size_t rank) {
  return {SmallVector<Axis, 3>(rank, constantAxis(zeros)), zeros};
}

static Regularity unknown(Type type) { return {SmallVector<Axis, 3>(shapeOf(type).size())}; }

/// What still holds when groups larger than `level` are no longer aligned.
static Axis limited(Axis axis, uint8_t level) {
  axis.span = std::min(axis.span, level);
  axis.same = std::min(axis.same, level);
  for (unsigned k = level; k < kLevels; ++k)
    axis.zeros[k] = axis.zeros[level];
  return axis;
}

/// What holds of both.
static Regularity meet(Regularity a, const Regularity &b) {
  a.zeros = std::min(a.zeros, b.zeros);
  for (auto [x, y] : llvm::zip(a.axes, b.axes)) {
    x.span = std::min(x.span, y.span);
    x.same = std::min(x.same, y.same);
    x.ramps |= y.ramps;
    for (unsigned k = 0; k < kLevels; ++k)
      x.zeros[k] = std::min(x.zeros[k], y.zeros[k]);
  }
  return a;
}

//===-- Moves and hints -----------------------------------------------------------------------===//

/// An axis keeps its facts if the source has one whose neighbours are as far apart.
static Regularity reshaped(const Regularity &source, ArrayRef<int64_t> from, ArrayRef<int64_t> to) {
  Regularity result{SmallVector<Axis, 3>(to.size()), source.zeros};
  for (auto [axis, extent] : llvm::enumerate(to)) {
    int64_t stride = llvm::product_of(to.drop_front(axis + 1));
    for (auto [old, oldExtent] : llvm::enumerate(from)) {
      if (oldExtent == 1 || llvm::product_of(from.drop_front(old + 1)) != stride)
        continue;
      uint8_t common = extent == oldExtent ? kAll : zerosOf(extent | oldExtent);
      result.axes[axis] = limited(source.axes[old], common);
    }
  }
  return result;
}

static bool promisesRuns(Operation *op) {
  auto hint = dyn_cast<HintOp>(op);
  return hint &&
         (hint.getKind() == Hint::MaxContiguous || llvm::any_of(op->getUsers(), promisesRuns));
}

static Regularity hinted(Regularity facts, HintOp hint) {
  // `multiple_of` speaks of the first element of each run, so of every element only where there
  // can be no runs. Wherever the runs end, it covers the starts of groups of the promised size.
  bool hasRuns = llvm::any_of(facts.axes, std::mem_fn(&Axis::ramps)) || promisesRuns(hint);
  for (auto [index, amount] : llvm::enumerate(hint.getAmounts())) {
    uint8_t level = amount > 0 ? zerosOf(amount) : 0;
    if (hint.getKind() == Hint::MultipleOf && !hasRuns)
      facts.zeros = std::max(facts.zeros, level);
    if (index >= facts.axes.size())
      continue;
    Axis &axis = facts.axes[index];
    if (hint.getKind() == Hint::MaxConstancy) {
      axis.same = std::max(axis.same, level);
    } else if (hint.getKind() == Hint::MaxContiguous) {
      axis.span = std::max(axis.span, level);
      axis.ramps |= level > 0;
    } else if (axis.ramps || promisesRuns(hint)) {
      unsigned unit = unitOf(hint.getType());
      for (unsigned k = std::min<unsigned>(capped(level - unit), kLevels - 1); k < kLevels; ++k)
        axis.zeros[k] = std::max<uint8_t>(axis.zeros[k], std::min<unsigned>(level, k + unit));
    }
  }
  return facts;
}

Regularity RegularityAnalysis::derive(Operation *op) {
  Type type = op->getResult(0).getType();
  ArrayRef<int64_t> shape = shapeOf(type);
  if (matchPattern(op, m_Constant())) {
    std::optional<int64_t> integer = constantOf(op->getResult(0));
    auto tile = dyn_cast<DenseElementsAttr>(cast<arith::ConstantOp>(op).getValue());
    return tile && !tile.isSplat() ? unknown(type)
                                   : uniform(zerosOf(integer.value_or(1)), shape.size());
  }
  auto source = [&] { return of(op->getOperand(0)); };
  return TypeSwitch<Operation *, Regularity>(op)
      .Case([&](RangeOp range) {
        Axis axis{kAll, 0, {}, true};
        for (unsigned k = 0; k < kLevels; ++k)
          axis.zeros[k] = zerosOf(range.getStart() | (shape[0] > 1 << k ? 1 << k : 0));
        return Regularity{{axis}};
      })
      .Case([&](ScratchOp) { return uniform(4, 0); })
      .Case<SplatOp, ExtractOp>([&](auto) { return uniform(source().zeros, shape.size()); })
      .Case([&](ConvertOp) { return source(); })
      .Case([&](HintOp hint) { return hinted(source(), hint); })
      .Case([&](BroadcastOp broadcast) {
        Regularity facts = source();
        for (auto [axis, from, to] : llvm::zip(facts.axes, shapeOf(broadcast.getSource()), shape))
          if (from != to)
            axis = constantAxis(facts.zeros);
        return facts;
      })
      .Case([&](ReshapeOp reshape) {
        return reshaped(source(), shapeOf(reshape.getSource()), shape);
      })
      .Case([&](PermuteOp permute) {
        Regularity facts = source();
        facts.axes =
            llvm::map_to_vector<3>(permute.getOrder(), [&](int i) { return facts.axes[i]; });
        return facts;
      })
      .Case([&](SliceOp slice) {
        Regularity facts = source();
        Axis &axis = facts.axes[slice.getAxis()];
        axis = limited(axis, slice.getStep() == 1 ? zerosOf(slice.getStart()) : 0);
        return facts;
      })
      .Case([&](ConcatOp concat) {
        Regularity facts = meet(source(), of(concat.getRhs()));
        Axis &axis = facts.axes[concat.getAxis()];
        axis = limited(axis, zerosOf(shapeOf(concat.getLhs())[concat.getAxis()]));
        return facts;
      })
      .Default([&](Operation *) {
        auto load = dyn_cast<LoadOp>(op);
        bool isFunction = op->hasTrait<OpTrait::Elementwise>() || isa<InvariantDivOp>(op) ||
                          (load && !load.getIsVolatile());
        return isFunction ? deriveElementwise(op) : unknown(type);
      });
}

//===-- Arithmetic ----------------------------------------------------------------------------===//

/// The largest groups over which `ramp` counts up without reaching or leaving a multiple of the
/// constant `step`, so that their quotient is constant.
static uint8_t groupsWithinStep(const Axis &ramp, const Axis &step) {
  uint8_t level = std::min(ramp.alignedSpan(), step.same);
  while (level > 0 && step.zerosAt(level) < level)
    --level;
  return level;
}

Regularity RegularityAnalysis::deriveElementwise(Operation *op) {
  Type type = op->getResult(0).getType();
  size_t rank = shapeOf(type).size();
  auto inputs = llvm::map_to_vector<3>(op->getOperands(), [&](Value operand) {
    return isTile(operand) ? of(operand) : uniform(of(operand).zeros, rank);
  });
  Regularity result = uniform(0, rank);
  for (const Regularity &input : inputs)
    for (auto [axis, from] : llvm::zip(result.axes, input.axes))
      axis.same = std::min(axis.same, from.same);
  if (inputs.empty())
    return result;

  // Most rules concern the last two operands, which for a cast are the same one.
  const Regularity &lhs = inputs[std::max<size_t>(inputs.size(), 2) - 2], &rhs = inputs.back();
  std::optional<int64_t> constant = constantOf(op->getOperands().back());
  auto zeros = [&](function_ref<int(int, int)> rule) {
    result.zeros = capped(rule(lhs.zeros, rhs.zeros));
    for (auto [axis, a, b] : llvm::zip(result.axes, lhs.axes, rhs.axes))
      for (unsigned k = 0; k < kLevels; ++k)
        axis.zeros[k] = capped(rule(a.zeros[k], b.zeros[k]));
  };
  auto least = [](int a, int b) { return std::min(a, b); };
  auto spans = [&](function_ref<uint8_t(const Axis &, const Axis &)> rule) {
    for (auto [axis, a, b] : llvm::zip(result.axes, lhs.axes, rhs.axes)) {
      axis.span = rule(a, b);
      axis.ramps = a.ramps || b.ramps;
    }
  };
  auto alsoSame = [&](function_ref<uint8_t(const Axis &, const Axis &)> rule) {
    for (auto [axis, a, b] : llvm::zip(result.axes, lhs.axes, rhs.axes))
      axis.same = std::max(axis.same, rule(a, b));
  };
  auto shifted = [](const Axis &a, const Axis &b) { return std::min(a.span, b.same); };
  auto eitherShifted = [&](const Axis &a, const Axis &b) {
    return std::max(shifted(a, b), shifted(b, a));
  };
  auto eitherWithinStep = [](const Axis &a, const Axis &b) {
    return std::max(groupsWithinStep(a, b), groupsWithinStep(b, a));
  };
  // Division toward zero puts a negative multiple of the divisor with the values below it.
  auto roundsDown = [&] {
    return isa<arith::DivUIOp, arith::RemUIOp>(op) || ranges.isNonNegative(op->getOperand(0));
  };

  TypeSwitch<Operation *>(op)
      .Case([&](arith::AddIOp) { zeros(least), spans(eitherShifted); })
      .Case([&](arith::SubIOp) { zeros(least), spans(shifted); })
      .Case([&](AddPtrOp) {
        int unit = static_cast<int>(unitOf(type));
        zeros([&](int a, int b) { return std::min(a, b + unit); });
        spans(eitherShifted);
      })
      .Case([&](arith::MulIOp) {
        zeros(std::plus<>());
        if (constant == 1 || constantOf(op->getOperand(0)) == 1)
          result = constant == 1 ? lhs : rhs;
      })
      .Case<arith::DivSIOp, arith::DivUIOp>([&](auto) {
        if (constant > 0 && llvm::isPowerOf2_64(*constant))
          zeros(std::minus<>());
        if (roundsDown())
          alsoSame(groupsWithinStep);
        if (constant == 1)
          result = lhs;
      })
      .Case<arith::RemSIOp, arith::RemUIOp>([&](auto) {
        zeros(least);
        spans([&](const Axis &a, const Axis &b) {
          return roundsDown() ? groupsWithinStep(a, b) : 0;
        });
      })
      .Case([&](arith::ShLIOp) {
        zeros([&](int a, int) { return a + capped(constant.value_or(0)); });
      })
      .Case<arith::ShRSIOp, arith::ShRUIOp>([&](auto) {
        if (constant < 0 || constant > kAll)
          return;
        zeros([&](int a, int) { return a - capped(*constant); });
        alsoSame([&](const Axis &a, const Axis &) {
          return std::min(a.alignedSpan(), capped(*constant));
        });
      })
      .Case([&](arith::AndIOp) {
        zeros([](int a, int b) { return std::max(a, b); });
        alsoSame(eitherWithinStep);
        uint8_t ones = zerosOf(~constant.value_or(0));
        spans([&](const Axis &a, const Axis &) { return std::min(a.alignedSpan(), ones); });
      })
      .Case<arith::OrIOp, arith::XOrIOp>([&](auto) { zeros(least), spans(eitherWithinStep); })
      .Case<arith::MinSIOp, arith::MaxSIOp, arith::MinUIOp, arith::MaxUIOp>([&](auto) {
        zeros(least);
        spans([](const Axis &a, const Axis &b) {
          return std::min(a.alignedSpan(), b.alignedSpan());
        });
      })
      .Case([&](arith::SelectOp) {
        zeros(least);
        spans([](const Axis &a, const Axis &b) { return std::min(a.span, b.span); });
        for (auto [axis, condition] : llvm::zip(result.axes, inputs[0].axes))
          axis.span = std::min(axis.span, condition.same);
      })
      .Case([&](arith::CmpIOp compare) {
        using enum arith::CmpIPredicate;
        if (llvm::is_contained({slt, sge, ult, uge}, compare.getPredicate()))
          alsoSame(groupsWithinStep);
        else if (llvm::is_contained({sgt, sle, ugt, ule}, compare.getPredicate()))
          alsoSame([](const Axis &a, const Axis &b) { return groupsWithinStep(b, a); });
      })
      .Case([&](arith::TruncIOp) {
        // No group may reach across the narrow type's change of sign.
        result = lhs;
        for (Axis &axis : result.axes)
          axis.span =
              std::min<uint8_t>(axis.span, getElementTypeOrSelf(type).getIntOrFloatBitWidth() - 1);
      })
      .Case<arith::ExtSIOp, arith::ExtUIOp>([&](auto extend) {
        // A group that is not aligned may wrap. In 32 bits its two ends cannot both be offsets
        // into one array, and only aligned groups decide anything but the shape of an access.
        result = lhs;
        if (getElementTypeOrSelf(extend.getIn()).getIntOrFloatBitWidth() < 32)
          spans([](const Axis &a, const Axis &) { return a.alignedSpan(); });
      })
      .Case([&](PointerCastOp cast) {
        result = lhs;
        if (unitOf(cast.getSource().getType()) != unitOf(type))
          spans([](const Axis &, const Axis &) { return uint8_t(0); });
      });
  return result;
}

//===-- The walk ------------------------------------------------------------------------------===//

/// The zero bits that `assume(value % m == 0)` promises.
static uint8_t assumedZeros(Value value) {
  uint8_t zeros = 0;
  for (Operation *user : value.getUsers()) {
    if (!isa<arith::RemSIOp, arith::RemUIOp>(user) || user->getBlock() != value.getParentBlock())
      continue;
    std::optional<int64_t> modulus = constantOf(user->getOperand(1));
    for (Operation *promise : assumedUsers(user->getResult(0))) {
      auto compare = cast<arith::CmpIOp>(promise);
      if (modulus > 0 && user->getOperand(0) == value &&
          compare.getPredicate() == arith::CmpIPredicate::eq && constantOf(compare.getRhs()) == 0)
        zeros = std::max(zeros, zerosOf(*modulus));
    }
  }
  return zeros;
}

void RegularityAnalysis::record(Value value, Regularity facts) {
  unsigned unit = unitOf(value.getType());
  facts.zeros = std::max(facts.zeros, assumedZeros(value));
  for (const Axis &axis : facts.axes)
    facts.zeros = std::max(facts.zeros, axis.zeros[0]);
  for (auto [axis, extent] : llvm::zip(facts.axes, shapeOf(value))) {
    if (extent == 1) {
      axis = constantAxis(facts.zeros);
      axis.span = kAll;
      continue;
    }
    // Within a group that counts up, the smaller groups start at multiples of their size.
    for (unsigned k = kLevels - 1; k-- > 0;)
      if (k < axis.span)
        axis.zeros[k] =
            std::max<uint8_t>(axis.zeros[k], std::min<unsigned>(axis.zeros[k + 1], k + unit));
    uint8_t floor = facts.zeros;
    for (uint8_t &zeros : axis.zeros)
      floor = zeros = std::max(zeros, floor);
  }
  known[value] = std::move(facts);
}

Regularity RegularityAnalysis::of(Value value) const {
  auto found = known.find(value);
  return found == known.end() ? unknown(value.getType()) : found->second;
}

unsigned RegularityAnalysis::zerosIn(const Polynomial &polynomial) const {
  unsigned least = kAll;
  for (const Polynomial::Term &term : polynomial.terms()) {
    unsigned zeros = zerosOf(term.coefficient);
    for (Value symbol : term.symbols)
      zeros += of(symbol).zeros;
    least = std::min(least, zeros);
  }
  return least;
}

/// Weakens the facts of values to cover one more source. Says whether any changed.
bool RegularityAnalysis::join(ValueRange into, ValueRange from) {
  bool changed = false;
  for (auto [target, source] : llvm::zip(into, from)) {
    Regularity facts = of(source);
    auto [entry, isNew] = known.try_emplace(target, facts);
    facts = meet(facts, entry->second);
    changed |= isNew || facts != entry->second;
    entry->second = std::move(facts);
  }
  return changed;
}

void RegularityAnalysis::visitLoop(Operation *op) {
  // Facts only ever weaken, also from one trip of an outer loop to the next, so that nesting does
  // not multiply the work.
  if (auto loop = dyn_cast<scf::ForOp>(op)) {
    record(loop.getInductionVar(), meet(of(loop.getLowerBound()), of(loop.getStep())));
    join(loop.getRegionIterArgs(), loop.getInitArgs());
    do
      visit(*loop.getBody());
    while (join(loop.getRegionIterArgs(), loop.getYieldedValues()));
    join(loop.getResults(), loop.getRegionIterArgs());
    return;
  }
  auto loop = cast<scf::WhileOp>(op);
  join(loop.getBeforeArguments(), loop.getInits());
  do {
    visit(*loop.getBeforeBody());
    join(loop.getAfterArguments(), loop.getConditionOp().getArgs());
    visit(*loop.getAfterBody());
  } while (join(loop.getBeforeArguments(), loop.getYieldOp().getOperands()));
  join(loop.getResults(), loop.getAfterArguments());
}

void RegularityAnalysis::visit(Block &block) {
  for (Operation &op : block) {
    if (isa<scf::ForOp, scf::WhileOp>(op)) {
      visitLoop(&op);
    } else if (isa<scf::IfOp, SpecializeOp>(op)) {
      for (Region &region : op.getRegions()) {
        if (region.empty())
          continue;
        visit(region.front());
        join(op.getResults(), region.front().getTerminator()->getOperands());
      }
    } else if (op.getNumResults() == 1) {
      record(op.getResult(0), derive(&op));
    }
  }
}

RegularityAnalysis::RegularityAnalysis(func::FuncOp kernel) {
  for (BlockArgument argument : kernel.getArguments()) {
    auto divisor = kernel.getArgAttrOfType<IntegerAttr>(argument.getArgNumber(), attr::kDivisor);
    record(argument, uniform(std::max<uint8_t>(zerosOf(divisor ? divisor.getInt() : 1),
                                               unitOf(argument.getType())),
                             0));
  }
  visit(kernel.front());
}
