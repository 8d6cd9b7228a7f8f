#include "analysis/LaunchBounds.h"

#include "analysis/HostExprs.h"
#include "analysis/Loops.h"
#include "ir/Dialect.h"
#include "ir/Options.h"

#include "mlir/IR/Matchers.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace despina;
using namespace despina::tile;
using Bounds = LaunchBounds::Bounds;

/// Every launch evaluates every requirement, so their number is bounded.
constexpr size_t kMaxRequirements = 48;
constexpr unsigned kMaxDepth = 32;

LaunchBounds::LaunchBounds(func::FuncOp kernel)
    : builder(ImplicitLocOpBuilder::atBlockBegin(kernel.getLoc(), &kernel.front())),
      maySpeculate(KernelOptions::of(kernel).speculate) {}

Value LaunchBounds::constant(int64_t value) {
  return arith::ConstantIntOp::create(builder, value, 64);
}

Value LaunchBounds::copyInvariant(Value value) {
  Operation *op = value.getDefiningOp();
  if (isa_and_nonnull<HintOp>(op))
    copies.map(value, copyInvariant(op->getOperand(0)));
  if (op && !copies.contains(value)) {
    for (Value operand : op->getOperands())
      copyInvariant(operand);
    builder.clone(*op, copies);
  }
  return copies.lookupOrDefault(value);
}

Value LaunchBounds::valueOf(const Polynomial &invariant) {
  Value sum = constant(0);
  for (const Polynomial::Term &term : invariant.terms()) {
    Value product = constant(term.coefficient);
    for (Value symbol : term.symbols) {
      Value factor = copyInvariant(symbol);
      if (factor.getType() != product.getType())
        factor = builder.createOrFold<arith::ExtSIOp>(product.getType(), factor);
      product = apply<arith::MulIOp>(factor, product);
    }
    sum = apply<arith::AddIOp>(product, sum);
  }
  return sum;
}

std::optional<Bounds> LaunchBounds::derive(Value value) {
  APInt fixed;
  if (matchPattern(value, m_ConstantInt(&fixed)) && fixed.isNegative())
    return std::nullopt;
  if (!isTile(value) && isLaunchInvariant(value)) {
    Value exact = copyInvariant(value);
    if (!exact.getType().isInteger(64))
      exact = builder.createOrFold<arith::ExtSIOp>(builder.getI64Type(), exact);
    Bounds bounds{exact, exact};
    bounds.conditions.insert(exact);
    if (value.getType().isInteger(64))
      bounds.conditions.insert(apply<arith::SubIOp>(constant(INT32_MAX), exact));
    return bounds;
  }

  auto below = [&](Value limit) { return apply<arith::SubIOp>(limit, constant(1)); };
  auto from = [](Value lowest, Value highest, const Bounds &a, const Bounds &b) {
    Bounds bounds{lowest, highest, a.conditions};
    bounds.conditions.insert_range(b.conditions);
    return bounds;
  };
  if (scf::ForOp loop = loopCountedBy(value)) {
    std::optional<Bounds> lower = of(loop.getLowerBound()), upper = of(loop.getUpperBound());
    return lower && upper
               ? std::optional(from(lower->lowest, below(upper->highest), *lower, *upper))
               : std::nullopt;
  }
  Operation *op = value.getDefiningOp();
  if (!op)
    return std::nullopt;
  if (auto id = dyn_cast<ProgramIdOp>(op)) {
    Value count = NumProgramsOp::create(builder, id.getAxis());
    return Bounds{constant(0), below(arith::ExtSIOp::create(builder, builder.getI64Type(), count))};
  }
  if (Value source = movedBy(op))
    return unwrapped(source);
  if (isa<arith::ExtSIOp, arith::ExtUIOp, arith::TruncIOp>(op))
    return of(op->getOperand(0));
  if (auto difference = dyn_cast<arith::SubIOp>(op))
    if (scf::ForOp loop = loopCountedBy(difference.getLhs());
        loop && loop.getLowerBound() == difference.getRhs()) {
      std::optional<Bounds> variable = of(difference.getLhs());
      return variable ? std::optional(from(constant(0), variable->highest, *variable, {}))
                      : variable;
    }

  bool isRemainder = isa<arith::RemSIOp, arith::RemUIOp>(op);
  bool divides = isRemainder || isa<arith::DivSIOp, arith::DivUIOp>(op);
  // Intervals lose the relation between two varying operands that keeps a difference non-negative.
  bool isSafeDifference =
      isa<arith::SubIOp>(op) && !isTile(value) && isLaunchInvariant(op->getOperand(0));
  if (!divides && !isSafeDifference &&
      !isa<arith::AddIOp, arith::MulIOp, arith::MinSIOp, arith::MaxSIOp>(op)) {
    llvm::ConstantRange range = ranges.of(value);
    if (!isa<RangeOp, arith::ConstantOp>(op) || range.getUnsignedMax().ugt(INT32_MAX))
      return std::nullopt;
    return Bounds{constant(range.getSignedMin().getSExtValue()),
                  constant(range.getSignedMax().getSExtValue())};
  }

  // If a sum does not wrap, neither do its terms.
  auto operand = [&](Value input) { return isa<arith::AddIOp>(op) ? unwrapped(input) : of(input); };
  std::optional<Bounds> a = operand(op->getOperand(0));
  std::optional<Bounds> b = divides ? ofPositive(op->getOperand(1)) : operand(op->getOperand(1));
  if (!a || !b)
    return std::nullopt;
  if (divides)
    return from(constant(0),
                isRemainder ? below(b->highest) : apply<arith::DivSIOp>(a->highest, b->lowest), *a,
                *b);
  if (isSafeDifference) {
    Bounds bounds = from(apply<arith::SubIOp>(a->lowest, b->highest),
                         apply<arith::SubIOp>(a->highest, b->lowest), *a, *b);
    bounds.conditions.insert(bounds.lowest);
    return bounds;
  }
  return TypeSwitch<Operation *, Bounds>(op)
      .Case<arith::AddIOp, arith::MulIOp, arith::MinSIOp, arith::MaxSIOp>([&]<typename Op>(Op) {
        return from(apply<Op>(a->lowest, b->lowest), apply<Op>(a->highest, b->highest), *a, *b);
      });
}

/// The bounds that the value would have if its last sums and product were exact.
std::optional<Bounds> LaunchBounds::unwrapped(Value value) {
  if (auto found = known.find(value); found != known.end())
    return found->second;
  llvm::SaveAndRestore deeper(depth, depth + 1);
  bool isFollowed = depth <= kMaxDepth && getElementTypeOrSelf(value).getIntOrFloatBitWidth() >= 32;
  std::optional<Bounds> bounds = isFollowed ? derive(value) : std::nullopt;
  return known[value] = bounds;
}

std::optional<Bounds> LaunchBounds::of(Value value) {
  std::optional<Bounds> bounds = unwrapped(value);
  while (Value source = movedBy(value.getDefiningOp()))
    value = source;
  if (bounds && !isLaunchInvariant(value) &&
      isa_and_nonnull<arith::AddIOp, arith::MulIOp>(value.getDefiningOp()))
    bounds->conditions.insert(apply<arith::SubIOp>(constant(INT32_MAX), bounds->highest));
  return bounds;
}

std::optional<Bounds> LaunchBounds::ofPositive(Value value) {
  std::optional<Bounds> bounds = of(value);
  if (bounds) {
    bounds->conditions.remove(bounds->lowest);
    bounds->conditions.insert(apply<arith::SubIOp>(bounds->lowest, constant(1)));
  }
  return bounds;
}

/// Of an induction variable's distance from its loop's start.
std::optional<Bounds> LaunchBounds::ofDistance(scf::ForOp loop, AffineAnalysis &affine) {
  std::optional<Bounds> bounds =
      of(affine.polynomialOf(loop.getUpperBound()) - affine.polynomialOf(loop.getLowerBound()) - 1,
         affine);
  // The polynomials are the loop's bounds only if those did not wrap.
  for (Value end : {loop.getLowerBound(), loop.getUpperBound()}) {
    std::optional<Conditions> exact = bounds ? fit(affine.narrowOf(end), affine) : std::nullopt;
    if (exact)
      bounds->conditions.insert_range(*exact);
    else
      bounds.reset();
  }
  if (!bounds)
    return loop.getInductionVar().getType().isInteger(32)
               ? std::optional(Bounds{constant(0), constant(takesFirstTrips ? 0 : UINT32_MAX)})
               : std::nullopt;
  Value step = constant(getConstantIntValue(loop.getStep()).value_or(1));
  bounds->lowest = constant(0);
  bounds->highest = apply<arith::MaxSIOp>(bounds->highest, bounds->lowest);
  bounds->highest = apply<arith::MulIOp>(apply<arith::DivSIOp>(bounds->highest, step), step);
  return bounds;
}

/// Makes each induction variable stand for its distance from its loop's start.
static Polynomial inDistances(Polynomial polynomial, AffineAnalysis &affine) {
  // Inner loops go first, as their starts may name outer variables.
  for (SmallVector<Value> done;;) {
    scf::ForOp inner;
    polynomial.allSymbols([&](Value symbol) {
      if (scf::ForOp loop = loopCountedBy(symbol); loop && !llvm::is_contained(done, symbol))
        if (!inner || inner->isAncestor(loop))
          inner = loop;
      return true;
    });
    if (!inner)
      return polynomial;
    Value variable = done.emplace_back(inner.getInductionVar());
    polynomial = polynomial.substitute(variable, Polynomial::symbol(variable) +
                                                     affine.polynomialOf(inner.getLowerBound()));
  }
}

std::optional<Bounds> LaunchBounds::of(const Polynomial &polynomial, AffineAnalysis &affine) {
  auto [fixed, varying] = inDistances(polynomial, affine).split(isLaunchInvariant);
  Bounds sum;
  sum.lowest = sum.highest = valueOf(fixed);
  for (const Polynomial::Term &term : varying.terms()) {
    Value lowest = constant(term.coefficient), highest = lowest;
    for (Value symbol : term.symbols) {
      scf::ForOp loop = loopCountedBy(symbol);
      std::optional<Bounds> factor = loop ? ofDistance(loop, affine) : of(symbol);
      if (!factor)
        return std::nullopt;
      lowest = apply<arith::MulIOp>(factor->lowest, lowest);
      highest = apply<arith::MulIOp>(factor->highest, highest);
      sum.conditions.insert_range(factor->conditions);
    }
    if (term.coefficient < 0)
      std::swap(lowest, highest);
    sum.lowest = apply<arith::AddIOp>(lowest, sum.lowest);
    sum.highest = apply<arith::AddIOp>(highest, sum.highest);
  }
  return sum;
}

std::optional<Bounds> LaunchBounds::ofFirstTrips(const Polynomial &polynomial,
                                                 AffineAnalysis &affine) {
  llvm::SaveAndRestore first(takesFirstTrips, true);
  return of(polynomial, affine);
}

std::optional<LaunchBounds::Conditions> LaunchBounds::fit(ArrayRef<Polynomial> narrow,
                                                          AffineAnalysis &affine) {
  Conditions conditions;
  for (const Polynomial &polynomial : narrow) {
    // Of those that differ by a constant, only the outermost matter.
    auto isPassed = [&](int direction) {
      return llvm::any_of(narrow, [&](const Polynomial &other) {
        return (other - polynomial).asConstant().value_or(0) * direction > 0;
      });
    };
    std::optional<Bounds> bounds = of(polynomial, affine);
    if (!bounds)
      return std::nullopt;
    conditions.insert_range(bounds->conditions);
    if (!isPassed(1))
      conditions.insert(apply<arith::SubIOp>(constant(INT32_MAX), bounds->highest));
    if (!isPassed(-1))
      conditions.insert(apply<arith::SubIOp>(bounds->lowest, constant(INT32_MIN)));
  }
  return conditions;
}

bool LaunchBounds::canRequire(ArrayRef<Value> conditions) {
  size_t count = required.size();
  for (Value condition : conditions)
    if (!ranges.isNonNegative(condition) &&
        (!maySpeculate || !isLaunchInvariant(condition) || matchPattern(condition, m_Constant()) ||
         ++count > kMaxRequirements))
      return false;
  return true;
}

bool LaunchBounds::require(ArrayRef<Value> conditions) {
  std::vector<HostExpr> all = required;
  SmallVector<Value> fresh;
  for (Value condition : conditions) {
    if (ranges.isNonNegative(condition))
      continue;
    std::optional<HostExpr> expr = hostExprOf(condition);
    if (!expr || matchPattern(condition, m_Constant()))
      return false;
    if (!llvm::is_contained(all, *expr)) {
      all.push_back(std::move(*expr));
      fresh.push_back(condition);
    }
  }
  if (!fresh.empty() && (!maySpeculate || all.size() > kMaxRequirements))
    return false;
  required = std::move(all);
  for (Value condition : fresh)
    RequireOp::create(builder, condition);
  return true;
}
