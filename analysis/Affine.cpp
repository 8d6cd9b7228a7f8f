#include "analysis/Affine.h"

#include "ir/Dialect.h"

#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace despina;
using namespace despina::tile;

/// Past these sizes an expression is left unexplained, which keeps the analysis linear.
constexpr unsigned kMaxDepth = 96, kMaxTerms = 24, kMaxDegree = 6, kMaxBounds = 16, kMaxNarrow = 32;

bool AffineIndex::isUniform() const {
  return llvm::all_of(strides, std::mem_fn(&Polynomial::isZero));
}

std::optional<unsigned> AffineIndex::onlyAxis() const {
  auto moves = [](const Polynomial &stride) { return !stride.isZero(); };
  if (llvm::count_if(strides, moves) != 1)
    return std::nullopt;
  return llvm::find_if(strides, moves) - strides.begin();
}

bool AffineIndex::allSymbols(function_ref<bool(Value)> predicate) const {
  return base.allSymbols(predicate) &&
         llvm::all_of(strides, [&](const Polynomial &p) { return p.allSymbols(predicate); });
}

AffineIndex AffineIndex::operator+(const AffineIndex &other) const {
  AffineIndex result{base + other.base, strides};
  for (auto [stride, more] : llvm::zip(result.strides, other.strides))
    stride = stride + more;
  return result;
}

AffineIndex AffineIndex::operator*(const Polynomial &factor) const {
  AffineIndex result{base * factor, strides};
  for (Polynomial &stride : result.strides)
    stride = stride * factor;
  return result;
}

static bool isSmall(const Polynomial &polynomial) {
  return polynomial.terms().size() <= kMaxTerms && llvm::all_of(polynomial.terms(), [](auto &term) {
           return term.symbols.size() <= kMaxDegree;
         });
}

static AffineIndex uniform(Polynomial value, Type type) {
  return {std::move(value), SmallVector<Polynomial, 2>(shapeOf(type).size())};
}

template <typename Parts>
static void include(Parts &into, const Parts &more) {
  for (const auto &part : more)
    if (!llvm::is_contained(into, part))
      into.push_back(part);
}

/// Adds what it takes for the form of some integers to be their true value. An affine function has
/// its extremes at the tile's corners.
static void demandExact(const AffineForm &form, Value integers, Narrow &narrow) {
  include(narrow, form.narrow);
  if (getElementTypeOrSelf(integers).getIntOrFloatBitWidth() > 32)
    return;
  Narrow corners = {form.base};
  for (auto [stride, extent] : llvm::zip(form.strides, shapeOf(integers)))
    for (size_t count = stride.isZero() ? 0 : corners.size(); count--;)
      corners.push_back(corners[count] + stride * (extent - 1));
  llvm::erase_if(corners, [](const Polynomial &corner) {
    if (std::optional<int64_t> constant = corner.asConstant())
      return llvm::isInt<32>(*constant);
    ArrayRef<Value> symbols = corner.terms().front().symbols;
    return symbols.size() == 1 && corner == Polynomial::symbol(symbols.front());
  });
  include(narrow, corners);
}

/// The strides after a reshape. Axes that merge must step through the values as one axis would.
static std::optional<AffineIndex> reshape(const AffineIndex &index, ArrayRef<int64_t> from,
                                          ArrayRef<int64_t> to) {
  AffineIndex result{index.base, SmallVector<Polynomial, 2>(to.size())};
  size_t source = from.size();
  int64_t available = 1; // Elements of the current source run that no result axis has taken.
  Polynomial stride;
  for (size_t axis = to.size(); axis-- > 0;) {
    if (to[axis] == 1)
      continue;
    while (available % to[axis] != 0) {
      if (from[--source] == 1)
        continue;
      if (available == 1)
        stride = index.strides[source];
      else if (index.strides[source] != stride * available)
        return std::nullopt;
      available *= from[source];
    }
    result.strides[axis] = stride;
    stride = stride * to[axis];
    available /= to[axis];
  }
  return result;
}

static bool isMove(Operation *op) { return movedBy(op) && isTile(op->getResult(0)); }

/// What an op that only moves elements makes of its source's index.
static std::optional<AffineIndex> moveThrough(Operation *op, AffineIndex index) {
  Type type = op->getResult(0).getType();
  if (isa<SplatOp>(op))
    return uniform(index.base, type);
  if (isa<ReshapeOp>(op))
    return reshape(index, shapeOf(op->getOperand(0)), shapeOf(type));
  if (auto permute = dyn_cast<PermuteOp>(op))
    index.strides = llvm::map_to_vector<2>(permute.getOrder(),
                                           [&](int32_t axis) { return index.strides[axis]; });
  if (auto slice = dyn_cast<SliceOp>(op)) {
    Polynomial &stride = index.strides[slice.getAxis()];
    index.base = index.base + stride * slice.getStart();
    stride = stride * (shapeOf(type)[slice.getAxis()] == 1 ? 0 : slice.getStep());
  }
  return index;
}

std::optional<AffineForm> AffineAnalysis::deriveForm(Operation *op) {
  Value value = op->getResult(0);
  Type type = value.getType();
  APInt constant;
  if (matchPattern(value, m_ConstantInt(&constant)))
    return AffineForm{uniform(constant.getSExtValue(), type)};
  if (auto range = dyn_cast<RangeOp>(op))
    return AffineForm{{range.getStart(), {shapeOf(type)[0] == 1 ? 0 : 1}}};
  if (isa<arith::ExtSIOp>(op)) {
    std::optional<AffineForm> form = formOf(op->getOperand(0));
    if (form)
      demandExact(AffineForm(*form), op->getOperand(0), form->narrow);
    return form;
  }

  if (isMove(op)) {
    std::optional<AffineForm> form = formOf(op->getOperand(0));
    auto move = [&](AffineIndex &index) {
      std::optional<AffineIndex> moved = moveThrough(op, index);
      if (moved)
        index = std::move(*moved);
      return moved.has_value();
    };
    if (form && move(*form) &&
        llvm::all_of(form->remainders, [&](auto &r) { return move(r.dividend); }))
      return form;
    return std::nullopt;
  }

  // `where(i < n, i, other)` keeps an index in range as `i % n` does.
  if (auto select = dyn_cast<arith::SelectOp>(op); select && seeThroughRemainders && isTile(type)) {
    auto test = select.getCondition().getDefiningOp<arith::CmpIOp>();
    if (!test || test.getPredicate() != arith::CmpIPredicate::slt ||
        test.getLhs() != select.getTrueValue())
      return std::nullopt;
    std::optional<AffineForm> form = formOf(test.getLhs()), limit = formOf(test.getRhs());
    if (!form || !limit || !limit->isUniform())
      return std::nullopt;
    form->remainders.push_back({*form, limit->base});
    demandExact(*limit, test.getRhs(), form->narrow);
    return form;
  }

  bool isRemainder =
      seeThroughRemainders && isTile(type) && isa<arith::RemSIOp, arith::RemUIOp>(op);
  if (!(isRemainder || isa<arith::AddIOp, arith::SubIOp, arith::MulIOp, AddPtrOp>(op)))
    return std::nullopt;
  std::optional<AffineForm> lhs = formOf(op->getOperand(0));
  std::optional<AffineForm> rhs = lhs ? formOf(op->getOperand(1)) : std::nullopt;
  if (!lhs || !rhs)
    return std::nullopt;
  AffineForm result = *lhs;
  AffineIndex &index = result;
  include(result.remainders, rhs->remainders);
  include(result.narrow, rhs->narrow);
  if (isRemainder)
    demandExact(*rhs, op->getOperand(1), result.narrow);

  if (isa<arith::AddIOp, AddPtrOp>(op))
    index = *lhs + *rhs;
  else if (isa<arith::SubIOp>(op))
    index = *lhs - *rhs;
  else if (isa<arith::MulIOp>(op) && (lhs->isUniform() || rhs->isUniform()))
    index = rhs->isUniform() ? *lhs * rhs->base : *rhs * lhs->base;
  else if (isRemainder && rhs->isUniform())
    result.remainders.push_back({*lhs, rhs->base});
  else
    return std::nullopt;
  if (!isSmall(index.base) || !llvm::all_of(index.strides, isSmall) ||
      result.remainders.size() > kMaxBounds || result.narrow.size() > kMaxNarrow)
    return std::nullopt;
  return result;
}

std::optional<AffineForm> AffineAnalysis::formOf(Value value) {
  if (auto known = forms.find(value); known != forms.end())
    return known->second;
  Type element = getElementTypeOrSelf(value);
  if (!isa<IntegerType, PointerType>(element))
    return std::nullopt;

  llvm::SaveAndRestore deeper(depth, depth + 1);
  std::optional<AffineForm> form;
  Operation *op = value.getDefiningOp();
  // Arithmetic on narrow integers is expected to wrap.
  bool isWide = isa<PointerType>(element) || element.getIntOrFloatBitWidth() >= 32;
  if (op && op->getNumResults() == 1 && depth <= kMaxDepth && (isWide || isMove(op)))
    form = deriveForm(op);
  if (!form && !isTile(value))
    form = isa<PointerType>(element) ? AffineForm{{}, value}
                                     : AffineForm{{Polynomial::symbol(value), {}}};
  return forms[value] = form;
}

Polynomial AffineAnalysis::polynomialOf(Value scalar) {
  std::optional<AffineForm> form = formOf(scalar);
  return form ? form->base : Polynomial::symbol(scalar);
}

Narrow AffineAnalysis::narrowOf(Value scalar) {
  Narrow narrow;
  if (std::optional<AffineForm> form = formOf(scalar))
    demandExact(*form, scalar, narrow);
  return narrow;
}

std::optional<AffineMask> AffineAnalysis::deriveMask(Operation *op) {
  if (matchPattern(op->getResult(0), m_One()))
    return AffineMask();

  if (isMove(op)) {
    AffineMask source = maskOf(op->getOperand(0));
    AffineMask mask{{}, source.conditions, source.isExact, source.narrow};
    for (const AffineIndex &bound : source.bounds) {
      if (std::optional<AffineIndex> moved = moveThrough(op, bound))
        mask.bounds.push_back(std::move(*moved));
      else
        mask.isExact = false;
    }
    return mask;
  }

  if (isa<arith::AndIOp>(op)) {
    AffineMask mask = maskOf(op->getOperand(0)), more = maskOf(op->getOperand(1));
    include(mask.narrow, more.narrow);
    include(mask.bounds, more.bounds);
    include(mask.conditions, more.conditions);
    mask.isExact &= more.isExact;
    if (mask.bounds.size() + mask.conditions.size() > kMaxBounds)
      return std::nullopt;
    return mask;
  }

  auto compare = dyn_cast<arith::CmpIOp>(op);
  if (!compare)
    return std::nullopt;
  std::optional<AffineForm> lhs = formOf(compare.getLhs()), rhs = formOf(compare.getRhs());
  if (!lhs || !rhs || !lhs->remainders.empty() || !rhs->remainders.empty())
    return std::nullopt;
  using enum arith::CmpIPredicate;
  arith::CmpIPredicate predicate = compare.getPredicate();
  if (!llvm::is_contained({slt, sle, sgt, sge}, predicate))
    return std::nullopt;
  AffineIndex bound = predicate == slt || predicate == sle ? *lhs - *rhs : *rhs - *lhs;
  if (predicate == sle || predicate == sge)
    bound.base = bound.base - 1;
  AffineMask mask{{bound}};
  demandExact(*lhs, compare.getLhs(), mask.narrow);
  demandExact(*rhs, compare.getRhs(), mask.narrow);
  return mask;
}

AffineMask AffineAnalysis::maskOf(Value value) {
  if (!value)
    return {};
  if (auto known = masks.find(value); known != masks.end())
    return known->second;
  llvm::SaveAndRestore deeper(depth, depth + 1);
  Operation *op = value.getDefiningOp();
  std::optional<AffineMask> mask;
  if (op && op->getNumResults() == 1 && depth <= kMaxDepth)
    mask = deriveMask(op);
  if (!mask)
    mask = isTile(value) ? AffineMask{{}, {}, false} : AffineMask{{}, {value}};
  return masks[value] = *mask;
}
