#include "analysis/Indices.h"

#include "analysis/Aliasing.h"
#include "analysis/Junction.h"
#include "analysis/Loops.h"
#include "ir/Dialect.h"
#include "ir/Options.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace despina;
using namespace despina::tile;
using Kind = Indices::Kind;

static bool isWord(Value value) {
  Type element = getElementTypeOrSelf(value);
  return element.isInteger(32) || element.isInteger(64);
}

static bool isBoolean(Value value) { return getElementTypeOrSelf(value).isInteger(1); }

static bool movesElements(Operation *op) { return op->hasTrait<MovesElements>(); }

static std::optional<int64_t> constantOf(Value value) {
  while (value.getDefiningOp() && movesElements(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  APInt constant;
  return matchPattern(value, m_ConstantInt(&constant)) ? std::optional(constant.getSExtValue())
                                                       : std::nullopt;
}

/// A reduction or a scan whose combiner takes one signed extremum or sum.
static std::optional<Family> combinedIn(Operation *op) {
  if (!isa_and_nonnull<ReduceOp, ScanOp>(op) || op->getNumResults() != 1)
    return std::nullopt;
  Block &body = op->getRegion(0).front();
  if (body.getOperations().size() != 2 || attr::kWraps.isOn(&body.front()) ||
      !isa<arith::MinSIOp, arith::MaxSIOp, arith::AddIOp>(body.front()))
    return std::nullopt;
  return Family{{op->getResult(0), body.getArgument(0), body.getArgument(1)},
                {&op->getOpOperand(0), &body.getTerminator()->getOpOperand(0)}};
}

std::optional<Family> Family::of(Value value) {
  if (scf::ForOp loop = loopCountedBy(value))
    return loop.getUnsignedCmp()
               ? std::nullopt
               : std::optional(Family{{value},
                                      {&loop.getLowerBoundMutable(), &loop.getUpperBoundMutable(),
                                       &loop.getStepMutable()}});
  if (std::optional<Junction> junction = Junction::of(value))
    return Family{junction->values, {junction->sources.begin(), junction->sources.end()}};
  Operation *op = value.getDefiningOp();
  if (!op || op->getNumRegions())
    return combinedIn(op ? op : value.getParentBlock()->getParentOp());
  if (isa<GatherOp>(op))
    return Family{{value}, {&op->getOpOperand(0)}};
  using namespace arith;
  if (attr::kWraps.isOn(op) ||
      !(movesElements(op) ||
        isa<AddIOp, SubIOp, MulIOp, DivSIOp, RemSIOp, FloorDivSIOp, CeilDivSIOp, MinSIOp, MaxSIOp,
            ShLIOp, ShRSIOp, AndIOp, OrIOp, XOrIOp, SelectOp, ExtSIOp, math::AbsIOp>(op)))
    return std::nullopt;
  Family family{{value}};
  for (OpOperand &use : op->getOpOperands())
    if (isWord(use.get()))
      family.sources.push_back(&use);
  return family;
}

/// Whether an op brings this operand into a small range, whatever its size: the end of a hash.
static bool isReduced(OpOperand &use) {
  Operation *op = use.getOwner();
  if (isa<arith::AndIOp>(op))
    return constantOf(op->getOperand(1 - use.getOperandNumber())).value_or(0) >= 0;
  return isa<arith::RemSIOp>(op) && use.getOperandNumber() == 0;
}

void Indices::findGuards(Value first) {
  size_t next = guards.size();
  for (guards.insert(first); next < guards.size(); ++next) {
    Value value = guards[next];
    Operation *op = value.getDefiningOp();
    if (!isBoolean(value))
      continue;
    if (std::optional<Junction> junction = Junction::of(value))
      for (OpOperand *source : junction->sources)
        guards.insert(source->get());
    else if (op && !isa<arith::CmpIOp>(op) && isMemoryEffectFree(op))
      guards.insert_range(llvm::make_filter_range(op->getOperands(), isBoolean));
  }
}

void Indices::addIndex(Value first) {
  // Behind a reduction, only ids, ranges and counters are taken for indices.
  SmallVector<std::pair<Value, bool>> pending = {{first, false}};
  for (DenseSet<Value> hidden; !pending.empty();) {
    auto [value, isHidden] = pending.pop_back_val();
    if (loopCountedBy(value) || isa_and_nonnull<ProgramIdOp, RangeOp>(value.getDefiningOp()))
      isHidden = false;
    if (std::optional<int64_t> constant = constantOf(value)) {
      if (!isHidden)
        factors.insert(*constant);
      continue;
    }
    if (!(isHidden ? hidden : indices).insert(value).second)
      continue;
    if (auto select = value.getDefiningOp<arith::SelectOp>(); select && !isHidden)
      findGuards(select.getCondition());
    if (std::optional<Family> family = Family::of(value)) {
      for (Value member : family->values)
        pending.emplace_back(member, isHidden);
      for (OpOperand *source : family->sources)
        pending.emplace_back(source->get(), isHidden || isReduced(*source));
    }
  }
}

bool Indices::isKnownFactor(Value factor) const {
  if (std::optional<int64_t> constant = constantOf(factor))
    return factors.contains(*constant) || llvm::isPowerOf2_64(llvm::AbsoluteValue(*constant));
  Operation *op = factor.getDefiningOp();
  if (op && (movesElements(op) || isa<arith::ExtSIOp>(op)) && isKnownFactor(op->getOperand(0)))
    return true;
  return isa_and_nonnull<ProgramIdOp, NumProgramsOp>(op) || kindOf(factor) == Kind::Index;
}

Kind Indices::derive(Value value) const {
  if (indices.contains(value))
    return Kind::Index;
  Operation *op = value.getDefiningOp();
  std::optional<Family> family = Family::of(value);
  if (!family || family->sources.empty()) {
    bool isPlain = op ? isa<arith::ConstantOp, ProgramIdOp, NumProgramsOp, RangeOp>(op)
                      : isa<func::FuncOp>(value.getParentBlock()->getParentOp());
    return isPlain ? Kind::Plain : Kind::Data;
  }
  auto sources = llvm::map_to_vector(family->sources,
                                     [&](OpOperand *source) { return kindOf(source->get()); });
  Kind kind = *llvm::max_element(sources);
  if (!op || kind == Kind::Plain)
    return kind;
  using namespace arith;
  // Mixing bits is what a hash does.
  if (isa<XOrIOp, OrIOp>(op) || (kind != Kind::Index && isa<AndIOp, ShRSIOp>(op)))
    return Kind::Data;
  // These give one of their operands, or something no larger.
  if (isa<DivSIOp, RemSIOp, FloorDivSIOp, CeilDivSIOp, MinSIOp, MaxSIOp, SelectOp>(op)) {
    if (llvm::is_contained(sources, Kind::Doubtful))
      return Kind::Doubtful;
    return llvm::is_contained(sources, Kind::Index) ? Kind::Index : kind;
  }
  if (kind == Kind::Index && isa<MulIOp>(op) &&
      !llvm::all_of(op->getOperands(), [&](Value factor) { return isKnownFactor(factor); }))
    return Kind::Doubtful;
  return kind;
}

void Indices::classify() {
  kinds.clear();
  for (bool rose = true; std::exchange(rose, false);)
    for (Value value : all)
      if (Kind kind = derive(value); kind > kindOf(value)) {
        kinds[value] = kind;
        rose = true;
      }
}

/// What an integer is compared with says what it is.
void Indices::addGuarding(Value value) {
  auto compare = value.getDefiningOp<arith::CmpIOp>();
  if (!compare || compare.getPredicate() >= arith::CmpIPredicate::ult || !isWord(compare.getLhs()))
    return;
  for (unsigned side : {0, 1}) {
    Value own = compare->getOperand(side), other = compare->getOperand(1 - side);
    std::optional<int64_t> constant = constantOf(other);
    bool isAgainstSize = constant ? !llvm::isInt<32>(*constant) : kindOf(other) == Kind::Plain;
    if ((kindOf(other) == Kind::Index && !constant) ||
        (kindOf(own) == Kind::Doubtful && isAgainstSize) ||
        (kindOf(own) == Kind::Plain && guards.contains(value)))
      addIndex(own);
  }
}

Indices::Indices(func::FuncOp kernel) {
  Aliasing aliasing(kernel);
  SmallVector<Value> comparisons;
  auto isLarge = [&](Operation *op, Value pointers) {
    return pointers && isLargeArray(op, aliasing.originsOf(pointers));
  };
  kernel.walk<WalkOrder::PreOrder>([&](Operation *op) {
    for (Region &region : op->getRegions())
      llvm::append_range(all, llvm::make_filter_range(region.getArguments(), isWord));
    llvm::append_range(all, llvm::make_filter_range(op->getResults(), isWord));
    if (isa<arith::CmpIOp>(op))
      comparisons.push_back(op->getResult(0));
    else if (auto range = dyn_cast<RangeOp>(op))
      factors.insert(shapeOf(range)[0]);
    else if (auto move = dyn_cast<AddPtrOp>(op); move && isLarge(op, move))
      addIndex(move.getOffset());
    else if (auto cast = dyn_cast<PointerCastOp>(op); cast && isWord(cast.getSource()))
      addIndex(cast.getSource());

    std::optional<Access> access = Access::of(op);
    if (!access || !isLarge(op, access->pointers))
      return;
    if (access->mask)
      findGuards(access->mask);
    for (Operation *outer = op->getParentOp(); outer != kernel; outer = outer->getParentOp())
      if (auto branch = dyn_cast<scf::IfOp>(outer))
        findGuards(branch.getCondition());
      else if (auto loop = dyn_cast<scf::WhileOp>(outer))
        findGuards(loop.getConditionOp().getCondition());
      else if (auto counted = dyn_cast<scf::ForOp>(outer))
        guards.insert(counted.getInductionVar());
  });

  for (size_t known = -1; std::exchange(known, indices.size()) != indices.size();) {
    classify();
    for (Value comparison : comparisons)
      addGuarding(comparison);
    for (size_t next = 0; next < guards.size(); ++next)
      if (isWord(guards[next]) && kindOf(guards[next]) != Kind::Data)
        addIndex(guards[next]);
  }
  classify();
}
