#include "passes/hopper/OriginBounds.h"

#include "passes/HostExprs.h"
#include "passes/Loops.h"

using namespace mlir;
using namespace despina;
using namespace despina::tile;
using Interval = OriginBounds::Interval;

/// The host's programs are trees, which can double with each level.
constexpr unsigned kMaxDepth = 8;

OriginBounds::OriginBounds(AffineAnalysis &affine, Location loc)
    : affine(affine), builder(loc, loc.getContext()) {
  builder.setInsertionPointToEnd(&block);
}

Value OriginBounds::constant(int64_t value) {
  return arith::ConstantIntOp::create(builder, value, 64);
}

Value OriginBounds::copyOf(Value invariant) {
  Operation *op = invariant.getDefiningOp();
  if (op && !copies.contains(invariant)) {
    for (Value operand : op->getOperands())
      copyOf(operand);
    builder.clone(*op, copies);
  }
  return copies.lookupOrDefault(invariant);
}

Value OriginBounds::valueOf(const Polynomial &invariant) {
  Value sum = constant(0);
  for (const Polynomial::Term &term : invariant.terms()) {
    Value product = constant(term.coefficient);
    for (Value symbol : term.symbols) {
      Value factor = copyOf(symbol);
      if (factor.getType() != product.getType())
        factor = builder.createOrFold<arith::ExtSIOp>(product.getType(), factor);
      product = apply<arith::MulIOp>(factor, product);
    }
    sum = apply<arith::AddIOp>(product, sum);
  }
  return sum;
}

void OriginBounds::require(Value small, Value large) {
  Value room = apply<arith::SubIOp>(large, small);
  if (std::optional<int64_t> known = getConstantIntValue(room))
    hopeless |= *known < 0;
  else if (isLaunchInvariant(room))
    RequireOp::create(builder, room);
  else
    hopeless = true;
}

void OriginBounds::commit(func::FuncOp kernel) {
  Block &entry = kernel.front();
  entry.getOperations().splice(entry.begin(), block.getOperations());
}

std::optional<Interval> OriginBounds::atLeast(int64_t least, std::optional<Interval> range) {
  if (range)
    require(constant(least), range->least);
  return range;
}

std::optional<Interval> OriginBounds::rangeOf(const Polynomial &polynomial) {
  // Let each induction variable stand for its distance from the loop's start, so that the start
  // cancels in `i - start`. Inner loops go first, as their starts may name outer variables.
  Polynomial shifted = polynomial;
  SmallVector<Value> done;
  while (true) {
    scf::ForOp inner;
    shifted.allSymbols([&](Value symbol) {
      if (scf::ForOp loop = loopCountedBy(symbol); loop && !llvm::is_contained(done, symbol))
        if (!inner || inner->isAncestor(loop))
          inner = loop;
      return true;
    });
    if (!inner)
      break;
    Value variable = done.emplace_back(inner.getInductionVar());
    shifted = shifted.substitute(variable, Polynomial::symbol(variable) +
                                               affine.polynomialOf(inner.getLowerBound()));
  }

  auto [fixed, varying] = shifted.split(isLaunchInvariant);
  Value start = valueOf(fixed);
  Interval sum = {start, start};
  for (const Polynomial::Term &term : varying.terms()) {
    Interval product = {constant(term.coefficient), constant(term.coefficient)};
    for (Value symbol : term.symbols) {
      std::optional<Interval> factor = rangeOfSymbol(symbol);
      if (term.symbols.size() > 1)
        factor = atLeast(0, factor);
      if (!factor)
        return std::nullopt;
      product = {apply<arith::MulIOp>(factor->least, product.least),
                 apply<arith::MulIOp>(factor->greatest, product.greatest)};
    }
    if (term.coefficient < 0)
      std::swap(product.least, product.greatest);
    sum = {apply<arith::AddIOp>(product.least, sum.least),
           apply<arith::AddIOp>(product.greatest, sum.greatest)};
  }
  return sum;
}

std::optional<Interval> OriginBounds::rangeOfSymbol(Value symbol) {
  if (auto known = ranges.find(symbol); known != ranges.end())
    return known->second;
  ++depth;
  std::optional<Interval> range = depth <= kMaxDepth ? deriveRange(symbol) : std::nullopt;
  --depth;
  return ranges[symbol] = range;
}

std::optional<Interval> OriginBounds::deriveRange(Value symbol) {
  auto lessOne = [&](Value value) { return apply<arith::SubIOp>(value, constant(1)); };
  if (isLaunchInvariant(symbol)) {
    Value value = valueOf(Polynomial::symbol(symbol));
    return Interval{value, value};
  }
  if (scf::ForOp loop = loopCountedBy(symbol)) {
    std::optional<Interval> length = rangeOf(affine.polynomialOf(loop.getUpperBound()) -
                                             affine.polynomialOf(loop.getLowerBound()));
    if (!length)
      return std::nullopt;
    Value last = apply<arith::MaxSIOp>(lessOne(length->greatest), constant(0));
    if (std::optional<int64_t> step = getConstantIntValue(loop.getStep()))
      last = apply<arith::MulIOp>(apply<arith::DivSIOp>(last, constant(*step)), constant(*step));
    return Interval{constant(0), last};
  }

  Operation *op = symbol.getDefiningOp();
  if (auto id = dyn_cast_or_null<ProgramIdOp>(op)) {
    Value count = NumProgramsOp::create(builder, id.getAxis());
    return Interval{constant(0),
                    lessOne(arith::ExtSIOp::create(builder, builder.getI64Type(), count))};
  }
  auto operand = [&](unsigned i) { return rangeOf(affine.polynomialOf(op->getOperand(i))); };
  if (isa_and_nonnull<arith::TruncIOp>(op) && symbol.getType().isInteger(32)) {
    std::optional<Interval> wide = atLeast(INT32_MIN, operand(0));
    if (wide)
      require(wide->greatest, constant(INT32_MAX));
    return wide;
  }
  if (!isa_and_nonnull<arith::DivSIOp, arith::DivUIOp, arith::RemSIOp, arith::RemUIOp,
                       arith::MinSIOp, arith::MaxSIOp, arith::SelectOp>(op))
    return std::nullopt;

  unsigned first = isa<arith::SelectOp>(op);
  std::optional<Interval> a = operand(first), b = operand(first + 1);
  if (!a || !b)
    return std::nullopt;
  auto min = [&](Value x, Value y) { return apply<arith::MinSIOp>(x, y); };
  auto max = [&](Value x, Value y) { return apply<arith::MaxSIOp>(x, y); };
  if (isa<arith::SelectOp>(op))
    return Interval{min(a->least, b->least), max(a->greatest, b->greatest)};
  if (isa<arith::MinSIOp>(op))
    return Interval{min(a->least, b->least), min(a->greatest, b->greatest)};
  if (isa<arith::MaxSIOp>(op))
    return Interval{max(a->least, b->least), max(a->greatest, b->greatest)};

  atLeast(0, a);
  atLeast(1, b);
  if (isa<arith::RemSIOp, arith::RemUIOp>(op))
    return Interval{constant(0), min(a->greatest, lessOne(b->greatest))};
  return Interval{apply<arith::DivSIOp>(a->least, b->greatest),
                  apply<arith::DivSIOp>(a->greatest, b->least)};
}
