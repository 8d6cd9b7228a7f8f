// Variables, branches and early exits. Run-time loops are in FlowLoop.cpp.

#include "frontend/evaluate/Flow.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/SaveAndRestore.h"

namespace despina::frontend {

Flow::Flow(Builder &builder) : builder(builder), scopes(1) { setFlags(false); }

const Val *Flow::find(StringRef name) const {
  for (const Scope &scope : llvm::reverse(scopes))
    if (const auto *entry = scope.find(name); entry != scope.end())
      return &entry->second;
  return nullptr;
}

const Val *Flow::find(const Arm &arm, StringRef name) const {
  const auto *entry = arm.writes.find(name);
  return entry == arm.writes.end() ? find(name) : &entry->second;
}

void Flow::appendNames(std::vector<std::string> &names) const {
  for (const Scope &scope : scopes)
    for (StringRef name : scope.keys())
      if (!name.starts_with("$"))
        names.push_back(name.str());
}

bool Flow::isSurely(const Arm &arm, StringRef flag) const {
  return find(arm, flag)->isIdentical(true);
}

void Flow::setFlags(const Val &value) {
  for (StringRef flag : flags)
    set(flag, value);
}

void Flow::doContinue() { set(skipping, true); }

void Flow::doBreak() {
  set(skipping, true);
  set(stopping, true);
}

void Flow::doReturn(Val value) {
  setFlags(true);
  returnsValue |= !value.isNone();
  set(result, std::move(value));
}

Val Flow::unusable(const llvm::Twine &reason) const {
  return Unusable{std::make_shared<const std::string>(reason.str()), builder.span};
}

/// A block pointer that has been advanced by an int64 on one path has such offsets on all.
void Flow::widenOffsets(Record &blockPointer, const Record &other) {
  std::vector<Val> offsets = blockPointer.items[4].asTuple()->items;
  mlir::OpBuilder::InsertionGuard guard(builder.ir);
  for (auto [offset, others] : llvm::zip_equal(offsets, other.items[4].asTuple()->items)) {
    if (others.as<Tensor>()->dtype != DType::Int64)
      continue;
    builder.ir.setInsertionPointAfterValue(offset.as<Tensor>()->ir);
    offset = *builder.cast(*offset.as<Tensor>(), DType::Int64);
  }
  blockPointer.items[4] = Val::tuple(std::move(offsets));
}

bool Flow::align(Val &a, Val &b) {
  if (a.hasSameForm(b))
    return true;
  for (auto [own, other] : {std::pair(&a, &b), std::pair(&b, &a)})
    if (const Record *perhaps = other->asRecord(Record::Kind::Perhaps))
      if (!own->asRecord(Record::Kind::Perhaps))
        *own = Record{Record::Kind::Perhaps, {*own, true}, {}, perhaps->name};
  if (a.asRecord() && b.asRecord()) {
    Record x = *a.asRecord();
    Record y = *b.asRecord();
    if (x.kind != y.kind || x.fields != y.fields || x.items.size() != y.items.size())
      return false;
    // Keys, types, and a block's shape and options must stay constants.
    if (x.kind == Record::Kind::TypeOf ||
        (x.kind == Record::Kind::Dict && !x.items[0].isIdentical(y.items[0])))
      return false;
    if (x.kind >= Record::Kind::BlockPointer && !x.items[3].isIdentical(y.items[3]))
      return false;
    if (x.kind == Record::Kind::Descriptor &&
        !(x.items[4].isIdentical(y.items[4]) && x.items[5].isIdentical(y.items[5])))
      return false;
    if (x.kind == Record::Kind::BlockPointer) {
      widenOffsets(x, y);
      widenOffsets(y, x);
    }
    for (auto [first, second] : llvm::zip_equal(x.items, y.items))
      if (!align(first, second))
        return false;
    a = std::move(x);
    b = std::move(y);
    return true;
  }

  auto typeOf = [](const Val &value) -> std::optional<DType> {
    if (const auto *tensor = value.as<Tensor>())
      return tensor->rank() == 0 ? std::optional(tensor->dtype) : std::nullopt;
    return Builder::typeOfLiteral(value);
  };
  std::optional<DType> x = typeOf(a);
  std::optional<DType> y = typeOf(b);
  if (!x || !y || x->isPointer() || y->isPointer())
    return false;
  std::optional<DType> type = commonType({*x, a.isNumber()}, {*y, b.isNumber()}, false);
  auto canTake = [&](const Val &value, DType own) {
    return type && (value.isNumber() ? Builder::holds(*type, value) : own == *type);
  };
  if (!type || !canTake(a, *x) || !canTake(b, *y))
    return false;
  for (Val *value : {&a, &b})
    if (value->isNumber())
      *value = builder.constant(*value, *type);
  return true;
}

FailureOr<Flow::Arm> Flow::runArm(Body body, Keep keep, mlir::Block *block) {
  llvm::SaveAndRestore span(builder.span);
  mlir::Block *parent = TRY(builder.enter(block ? block : builder.newBlock()));
  scopes.emplace_back();
  size_t outerGuards = guards.size();
  TRY(body());
  TRY(closeGuards(outerGuards, keep));
  Arm arm{builder.leave(parent), std::move(scopes.back())};
  scopes.pop_back();
  return arm;
}

LogicalResult Flow::openGuard(Tensor condition, Arm exited, bool exitsIfTrue, Arm live) {
  mlir::Block *parent = TRY(builder.enter(live.block));
  guards.push_back({condition, std::move(exited), exitsIfTrue, parent, builder.span});
  scopes.push_back(std::move(live.writes));
  return success();
}

LogicalResult Flow::closeGuards(size_t remaining, Keep keep) {
  while (guards.size() > remaining) {
    Guard guard = std::move(guards.back());
    guards.pop_back();
    Arm live{builder.leave(guard.parent), std::move(scopes.back())};
    scopes.pop_back();
    llvm::SaveAndRestore span(builder.span, guard.span);
    TRY(guard.exitsIfTrue ? join(guard.condition, guard.exited, live, keep)
                          : join(guard.condition, live, guard.exited, keep));
  }
  return success();
}

FailureOr<bool> Flow::proceed() {
  Val skips = *find(skipping);
  if (const bool *surely = skips.as<bool>())
    return !*surely;
  Arm exited{builder.newBlock()};
  Arm live{builder.newBlock()};
  for (StringRef flag : flags) {
    live.writes[flag] = false;
    if (find(flag)->isIdentical(skips))
      exited.writes[flag] = true;
  }
  TRY(openGuard(*skips.as<Tensor>(), std::move(exited), /*exitsIfTrue=*/true, std::move(live)));
  return true;
}

/// Builds the `scf.if` for two arms, with a result for each pair of values that differ.
class Flow::Join {
public:
  Join(Flow &flow, Tensor condition, Arm &thenArm, Arm &elseArm)
      : flow(flow), builder(flow.builder), condition(condition), arms{&thenArm, &elseArm} {}

  void merge(StringRef name) {
    std::array<const Val *, 2> found = {flow.find(*arms[0], name), flow.find(*arms[1], name)};
    if (llvm::is_contained(flags, name))
      return mergeFlag(name, *found[0], *found[1]);

    for (int side : {0, 1}) {
      const Val *own = found[side];
      const Val *other = found[1 - side];
      if (!other || (own && own->hasSameForm(*other)))
        continue;
      if (isIrrelevant(*arms[side], name, own) || leavesGap(*arms[side], name, own))
        return mergeOneSided(name, *other, 1 - side);
    }
    if (!found[0] || !found[1])
      return flow.set(name, flow.unusable("it is assigned in only one arm of this branch"));
    for (const Val *value : found)
      if (value->is<Unusable>())
        return flow.set(name, *value);

    Val a = *found[0];
    Val b = *found[1];
    if (flow.align(a, b))
      add(name, a, b);
    else
      flow.set(name, flow.unusable(llvm::formatv(
                         "it is {0} if this condition holds, and {1} otherwise", a, b)));
  }

  void finish() {
    llvm::SmallVector<mlir::Value> thenValues;
    llvm::SmallVector<mlir::Value> elseValues;
    for (auto [a, b] : results.keys()) {
      thenValues.push_back(a);
      elseValues.push_back(b);
    }
    mlir::ValueRange made = build(thenValues, elseValues);
    for (auto &[name, a, b] : variables) {
      llvm::SmallVector<Tensor> others;
      b.flatten(others);
      const Tensor *other = others.begin();
      flow.set(name, a.mapTensors([&](Tensor own) {
        std::pair pair(own.ir, (other++)->ir);
        return pair.first == pair.second ? own.ir : made[results.lookup(pair)];
      }));
    }
  }

private:
  /// Whether nothing can read the variable on the runs that take this arm.
  bool isIrrelevant(const Arm &arm, StringRef name, const Val *value) const {
    return name == result ? !value : flow.isSurely(arm, returning);
  }

  /// Whether this arm skips what follows and has no value for the variable, which is then noted.
  bool leavesGap(const Arm &arm, StringRef name, const Val *value) {
    if (name == result || !flow.isSurely(arm, skipping) || (value && !value->is<Unusable>()))
      return false;
    Gaps &gaps = flow.gaps.back();
    (flow.isSurely(arm, stopping) ? gaps.afterLoop : gaps.afterTrip)
        .insert({name, value ? *value
                             : flow.unusable("a 'break' or a 'continue' may skip its assignment")});
    return true;
  }

  void mergeOneSided(StringRef name, const Val &value, int side) {
    Val filler = value.mapTensors([&](Tensor tensor) {
      return tensor.ir.getParentBlock() == arms[side]->block ? builder.zeroLike(tensor).ir
                                                             : tensor.ir;
    });
    side == 0 ? add(name, value, filler) : add(name, filler, value);
  }

  void mergeFlag(StringRef name, const Val &a, const Val &b) {
    if (a.isIdentical(b))
      return flow.set(name, Val(a));
    auto materialize = [&](const Val &flag) -> Val {
      if (flag.is<Tensor>())
        return flag;
      Tensor &constant = booleans[*flag.as<bool>() ? 1 : 0];
      return constant.ir ? constant : constant = builder.constant(flag, DType::Int1);
    };
    if (a.isIdentical(true) && b.isIdentical(false))
      return flow.set(name, condition);
    add(name, materialize(a), materialize(b));
  }

  void add(StringRef name, const Val &a, const Val &b) {
    llvm::SmallVector<Tensor> first;
    llvm::SmallVector<Tensor> second;
    a.flatten(first);
    b.flatten(second);
    for (auto [x, y] : llvm::zip_equal(first, second))
      if (x.ir != y.ir)
        results.try_emplace({x.ir, y.ir}, results.size());
    variables.push_back({name, a, b});
  }

  mlir::ValueRange build(mlir::ValueRange thenValues, mlir::ValueRange elseValues) {
    bool needsElse = !thenValues.empty() || !arms[1]->block->empty();
    if (!needsElse && arms[0]->block->empty())
      return {};
    auto op = builder.create<mlir::scf::IfOp>(thenValues.getTypes(), condition.ir,
                                              /*addThenBlock=*/false, /*addElseBlock=*/false);
    builder.adopt<mlir::scf::YieldOp>(op.getThenRegion(), arms[0]->block, thenValues);
    if (needsElse)
      builder.adopt<mlir::scf::YieldOp>(op.getElseRegion(), arms[1]->block, elseValues);
    return op.getResults();
  }

  struct Variable {
    StringRef name;
    Val thenValue, elseValue;
  };

  Flow &flow;
  Builder &builder;
  Tensor condition;
  std::array<Arm *, 2> arms;
  std::array<Tensor, 2> booleans;
  std::vector<Variable> variables;
  llvm::MapVector<std::pair<mlir::Value, mlir::Value>, size_t> results;
};

LogicalResult Flow::join(Tensor condition, Arm &thenArm, Arm &elseArm, Keep keep) {
  // The flags go last: merging the others asks what each arm knew of them.
  llvm::SetVector<StringRef> names;
  for (const Arm *arm : {&thenArm, &elseArm})
    for (StringRef name : arm->writes.keys())
      if (!llvm::is_contained(flags, name))
        names.insert(name);
  names.insert_range(flags);
  builder.spend(names.size());

  Join join(*this, condition, thenArm, elseArm);
  for (StringRef name : names)
    if (!keep || keep(name))
      join.merge(name);
  join.finish();

  if (const Val *value = find(result); value && value->is<Unusable>())
    return builder.error() << "this function's result has no one type" << note
                           << *value->as<Unusable>()->reason;
  return success();
}

LogicalResult Flow::branch(Tensor condition, Body thenBody, Body elseBody) {
  Arm thenArm = TRY(runArm(thenBody));
  Arm elseArm = TRY(runArm(elseBody));
  bool thenExits = isSurely(thenArm, skipping);
  if (thenExits == isSurely(elseArm, skipping))
    return join(condition, thenArm, elseArm);
  return thenExits ? openGuard(condition, std::move(thenArm), true, std::move(elseArm))
                   : openGuard(condition, std::move(elseArm), false, std::move(thenArm));
}

FailureOr<Val> Flow::choose(Tensor condition,
                            llvm::function_ref<FailureOr<Val>(bool)> evaluateArm) {
  constexpr StringRef chosen = "$chosen";
  auto assign = [&](bool side) -> LogicalResult {
    set(chosen, TRY(evaluateArm(side)));
    return success();
  };
  scopes.emplace_back();
  TRY(branch(condition, [&] { return assign(true); }, [&] { return assign(false); }));
  Val value = *find(chosen);
  scopes.pop_back();
  if (const auto *conflict = value.as<Unusable>())
    return builder.error() << "this expression has no one type" << note << *conflict->reason;
  return value;
}

FailureOr<Val> Flow::runFunction(Body body) {
  TRY(body());
  TRY(closeGuards(
      0, [&](StringRef name) { return name == result || (returnsValue && name == returning); }));
  const Val *value = find(result);
  if (!value || value->isNone())
    return Val();
  if (find(returning)->isIdentical(true))
    return *value;
  return Val(Record{Record::Kind::Perhaps,
                    {*value, *find(returning)},
                    {},
                    "the function ended without a 'return', and its result is used"});
}

FailureOr<bool> Flow::runUnrolledTrip(Body body) {
  size_t outerGuards = guards.size();
  TRY(proceed());
  TRY(body());
  TRY(closeGuards(outerGuards));
  for (auto &[name, reason] : std::exchange(gaps.back().afterTrip, {}))
    set(name, reason);
  set(skipping, Val(*find(stopping)));
  return !find(stopping)->isIdentical(true);
}

LogicalResult Flow::finishLoop(Body elseBody, bool hasElse) {
  Val stopped = *find(stopping);
  setFlags(Val(*find(returning)));
  Scope missing = std::move(gaps.back().afterLoop);
  gaps.pop_back();
  auto leaveByBreak = [&] {
    for (auto &[name, reason] : missing)
      set(name, reason);
    return success();
  };
  if (!hasElse || stopped.isIdentical(true))
    return leaveByBreak();
  if (stopped.is<bool>())
    return elseBody();
  return branch(*stopped.as<Tensor>(), leaveByBreak, [&] {
    setFlags(false);
    return elseBody();
  });
}

} // namespace despina::frontend
