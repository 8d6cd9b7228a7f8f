// Expressions, apart from calls, names, attributes and subscripts.

#include "frontend/evaluate/Constants.h"
#include "frontend/evaluate/Evaluator.h"
#include "frontend/evaluate/Text.h"

#include "llvm/Support/SaveAndRestore.h"

namespace despina::frontend {

using Kind = Expr::Kind;

Evaluator::Evaluator(mlir::MLIRContext &context, Host *host, const Neighbours *neighbours,
                     const KernelOptions &options)
    : builder(context), options(options), host(host), neighbours(neighbours) {}

Evaluator::Visit::Visit(Evaluator &evaluator, Span span)
    : evaluator(evaluator), outer(evaluator.builder.span) {
  ++evaluator.evaluationDepth;
  evaluator.builder.span = evaluator.frame ? evaluator.placeOf(span) : span;
  evaluator.builder.spend(1);
}

Evaluator::Visit::~Visit() {
  --evaluator.evaluationDepth;
  evaluator.builder.span = outer;
}

LogicalResult Evaluator::Visit::checkLimits() {
  if (evaluator.evaluationDepth > limits::evaluationDepth)
    return evaluator.builder.error() << "expressions, statements and calls are nested more than "
                                     << limits::evaluationDepth << " deep here";
  return evaluator.builder.checkBudget();
}

FailureOr<Val> Evaluator::evaluate(const Expr &expr) {
  Visit visit(*this, expr.span);
  TRY(visit.checkLimits());
  switch (expr.kind) {
  case Kind::Name:
    return lookup(expr.text);
  case Kind::Attribute:
  case Kind::Subscript:
    return evaluateMember(expr);
  case Kind::Call:
    return evaluateCall(expr);
  case Kind::Tuple:
  case Kind::Slice:
  case Kind::Comprehension:
    return evaluateSequence(expr);
  case Kind::Dict:
    return evaluateDict(expr);
  case Kind::Format:
  case Kind::Field:
    return evaluateFormat(expr);
  case Kind::Unary:
    return evaluateUnary(expr);
  case Kind::Binary:
    return evaluateBinary(expr);
  case Kind::Chain:
    return evaluateChain(expr);
  case Kind::Logical:
    return evaluateLogical(expr, /*onlyTruth=*/false);
  case Kind::Named:
    return evaluateNamed(expr);
  case Kind::Conditional:
    return evaluateConditional(expr);
  default:
    return evaluateLiteral(expr);
  }
}

FailureOr<Val> Evaluator::evaluateLiteral(const Expr &expr) {
  switch (expr.kind) {
  case Kind::None:
    return Val();
  case Kind::True:
  case Kind::False:
    return Val(expr.kind == Kind::True);
  case Kind::Ellipsis:
    return Val(Ellipsis());
  case Kind::Int:
    return Val(*expr.integer);
  case Kind::Float:
    return Val(expr.real);
  case Kind::String:
    builder.spend(expr.text.size() / 256);
    return Val::string(expr.text.str());
  case Kind::Unsupported:
    return builder.error() << "a kernel cannot contain " << expr.text;
  default:
    return builder.error() << "'*' can unpack only into a call or a tuple";
  }
}

FailureOr<std::vector<Val>> Evaluator::evaluateItems(ArrayRef<const Expr *> items) {
  std::vector<Val> values;
  for (const Expr *item : items) {
    if (item->kind == Kind::Starred)
      llvm::append_range(values, TRY(itemsOf(builder, TRY(evaluate(*item->operands[0])))));
    else
      values.push_back(TRY(evaluate(*item)));
  }
  return values;
}

FailureOr<Val> Evaluator::evaluateSequence(const Expr &expr) {
  Record record{.kind = expr.kind == Kind::Slice ? Record::Kind::Slice : Record::Kind::Tuple,
                .name = expr.text};
  if (expr.kind == Kind::Comprehension)
    TRY(comprehend(*expr.operands[0], expr.operands.drop_front(), record.items));
  else
    record.items = TRY(evaluateItems(expr.operands));
  if (expr.kind == Kind::Slice && record.items.size() != 3)
    return builder.error() << "'*' cannot unpack into a slice";
  return checkSize(builder, std::move(record));
}

FailureOr<Val> Evaluator::evaluateDict(const Expr &expr) {
  llvm::SmallVector<std::pair<Val, Val>> entries;
  for (ArrayRef<const Expr *> rest = expr.operands; !rest.empty(); rest = rest.drop_front(2)) {
    Val key = TRY(evaluate(*rest[0]));
    entries.emplace_back(key, TRY(evaluate(*rest[1])));
  }
  return makeDict(builder, entries);
}

LogicalResult Evaluator::comprehend(const Expr &element, ArrayRef<const Expr *> clauses,
                                    std::vector<Val> &results) {
  if (clauses.empty()) {
    results.push_back(TRY(evaluate(element)));
    return success();
  }
  const Expr &clause = *clauses.front();
  Visit visit(*this, clause.span);
  TRY(visit.checkLimits());
  if (clause.kind != Kind::ForClause) {
    Val truth = TRY(evaluateCondition(clause));
    if (!truth.is<bool>())
      return builder.error() << "a comprehension's condition must be known at compile time";
    return isTruthy(truth) ? comprehend(element, clauses.drop_front(), results) : success();
  }
  size_t outer = frame->comprehended.size();
  std::vector<Val> items = TRY(itemsOf(builder, TRY(evaluate(*clause.operands[1]))));
  for (const Val &item : items) {
    TRY(unpack(*clause.operands[0], item,
               [&](const Expr &target, const Val &value) -> LogicalResult {
                 if (target.kind != Kind::Name)
                   return builder.error() << "a comprehension can assign only to names";
                 frame->comprehended.emplace_back(target.text, value);
                 return success();
               }));
    TRY(comprehend(element, clauses.drop_front(), results));
    frame->comprehended.truncate(outer);
  }
  return success();
}

FailureOr<Val> Evaluator::evaluateNamed(const Expr &expr) {
  if (!frame->mayAssign)
    return builder.error() << "':=' cannot stand in a loop's test, or in an arm of a run-time "
                              "conditional expression";
  Val value = TRY(evaluate(*expr.operands[0]));
  if (!isDeclaredConstexpr(expr.text))
    value = decay(value);
  frame->flow.set(expr.text, value);
  return value;
}

FailureOr<Val> Evaluator::truthOf(const Val &value) {
  Val known = builder.folded(value);
  if (const auto *tensor = known.as<Tensor>())
    return Val(TRY(builder.cast(*tensor, DType::Int1)));
  frame->hasFoldedBranch |= value.is<Tensor>();
  if (known.is<HostObject>())
    return askPython("builtins.bool", known);
  for (StringRef name : {"__bool__", "__len__"})
    if (std::optional<Val> truth = TRY(callSpecial(known, name));
        truth && !truth->asRecord(Record::Kind::Aggregate))
      return truthOf(*truth);
  if (known.asRecord(Record::Kind::Range) || known.asRecord(Record::Kind::StaticRange))
    return Val(!TRY(itemsOf(builder, known)).empty());
  return Val(isTruthy(known));
}

FailureOr<Val> Evaluator::evaluateTruth(const Expr &expr) {
  if (expr.kind != Kind::Logical)
    return truthOf(TRY(evaluate(expr)));
  Visit visit(*this, expr.span);
  TRY(visit.checkLimits());
  return truthOf(TRY(evaluateLogical(expr, /*onlyTruth=*/true)));
}

FailureOr<Val> Evaluator::evaluateCondition(const Expr &expr) {
  Val truth = TRY(evaluateTruth(expr));
  const auto *tensor = truth.as<Tensor>();
  if (!tensor)
    return truth;
  if (tensor->size() != 1)
    return builder.error(placeOf(expr.span))
           << "a condition must be a scalar, but this is " << truth << note
           << "to choose element by element, use tl.where or a mask";
  return Val(builder.reshape(*tensor, {}));
}

FailureOr<Val> Evaluator::evaluateUnary(const Expr &expr) {
  const Expr &inner = *expr.operands[0];
  bool isLogical = expr.op == Operator::Not && inner.kind == Kind::Logical;
  Val operand = TRY(isLogical ? evaluateTruth(inner) : evaluate(inner));
  if (const auto *tensor = operand.as<Tensor>())
    return Val(TRY(builder.unary(expr.op, *tensor)));
  if (expr.op == Operator::Not)
    return applyBinary(Operator::BitXor, TRY(truthOf(operand)), true);
  if (std::optional<Val> result = TRY(callSpecial(operand, specialName(expr.op))))
    return *result;
  return foldUnary(builder, expr.op, operand);
}

/// `left is right`. A variable that holds a number is a Tensor, so it is asked what it holds.
FailureOr<Val> Evaluator::compareIdentity(const Val &left, const Val &right) {
  Val a = builder.folded(left);
  Val b = builder.folded(right);
  if (!a.is<Tensor>())
    std::swap(a, b);
  const auto *tensor = a.as<Tensor>();
  if (!tensor || tensor->rank() > 0 || !b.isNumber()) {
    bool wasVariable = left.is<Tensor>() || right.is<Tensor>();
    return Val(a.isIdentical(b) && (wasVariable || a.origin == b.origin));
  }
  if (!b.is<bool>())
    return builder.error() << "cannot apply 'is' to " << left << " and " << right << note
                           << "compare numbers with '=='";
  return tensor->dtype.isBool() ? applyBinary(Operator::Eq, a, b) : Val(false);
}

FailureOr<Val> Evaluator::applyBinary(Operator op, const Val &left, const Val &right) {
  using enum Operator;
  if (op == Is || op == IsNot) {
    Val same = TRY(compareIdentity(left, right));
    return op == Is ? same : applyBinary(BitXor, same, true);
  }
  if ((op == Eq || op == Ne) && (left.isNone() || right.isNone()))
    return foldBinary(builder, op, left, right);
  if (op < In &&
      (left.asRecord(Record::Kind::Aggregate) || right.asRecord(Record::Kind::Aggregate)))
    return applyOverloaded(op, left, right);
  if (const Record *dict = right.asRecord(Record::Kind::Dict); dict && op >= In)
    return Val((TRY(findEntry(builder, *dict, left)) != nullptr) == (op == In));
  auto isText = [](const Val &value) { return value.asRecord(Record::Kind::Text) != nullptr; };
  if (op == Add && (isText(left) || isText(right)))
    return joinTexts(builder, left, right);

  auto isObject = [](const Val &value) { return value.is<HostObject>(); };
  auto isUnknown = [&](const Val &value) { return builder.folded(value).is<Tensor>(); };
  bool comparesObjects =
      op >= Eq && op <= Ge && (left.anyPart(isObject) || right.anyPart(isObject));
  bool searchesTuple = (op == In || op == NotIn) && right.asTuple();
  if ((isObject(left) || isObject(right) || comparesObjects) && !searchesTuple &&
      !left.anyPart(isUnknown) && !right.anyPart(isUnknown))
    return applyHostBinary(op, left, right);

  if (searchesTuple) {
    Val found = false;
    for (const Val &item : right.asTuple()->items) {
      Val isEqual = TRY(applyBinary(Eq, left, item));
      if (isObject(isEqual))
        isEqual = TRY(truthOf(isEqual));
      found = found.isIdentical(false) ? isEqual : TRY(applyBinary(BitOr, found, isEqual));
    }
    return op == In ? found : applyBinary(BitXor, found, true);
  }
  // What Triton leaves to constants also works on a variable whose value is known.
  if (op == Pow || op == In || op == NotIn || left.asRecord() || right.asRecord()) {
    auto known = [&](const Val &value) {
      return op == Add ? value
                       : value.mapLeaves([&](const Val &leaf) { return builder.folded(leaf); });
    };
    Val a = known(left);
    Val b = known(right);
    llvm::SmallVector<Tensor> unknown;
    a.flatten(unknown);
    b.flatten(unknown);
    builder.spend((a.asRecord() ? a.asRecord()->weight : 0) +
                  (b.asRecord() ? b.asRecord()->weight : 0));
    if (isComparison(op) && !unknown.empty())
      return builder.error() << "cannot apply '" << spelling(op) << "' to " << left << " and "
                             << right << note << "both must be known at compile time";
    if (op != Pow || unknown.empty())
      return foldBinary(builder, op, a, b);
  }
  if (!left.is<Tensor>() && !right.is<Tensor>())
    return foldBinary(builder, op, left, right);
  if (op == Pow)
    return applyPower(left, right);
  if (op == MatMul)
    return callWith(*library.find("tl", "_matmul"), {left, right});
  return Val(TRY(builder.binary(op, left, right)));
}

FailureOr<Val> Evaluator::applyPower(const Val &base, const Val &exponent) {
  auto both = TRY(builder.promote("**", {base, exponent}, Builder::Purpose::Ordering));
  auto known = [&](const Val &value) {
    return builder.folded(value).isNumber() ? builder.folded(value) : Val();
  };
  return callWith(*library.find("tl", "_power"), {both[0], both[1], known(base), known(exponent)});
}

FailureOr<Val> Evaluator::evaluateBinary(const Expr &expr) {
  // A long sum nests to the left; walking it in a loop keeps the stack flat.
  llvm::SmallVector<const Expr *, 4> spine{&expr};
  while (spine.back()->operands[0]->kind == Kind::Binary)
    spine.push_back(spine.back()->operands[0]);
  Val value = TRY(evaluate(*spine.back()->operands[0]));
  for (const Expr *link : llvm::reverse(spine)) {
    Val right = TRY(evaluate(*link->operands[1]));
    builder.span = placeOf(link->span);
    value = TRY(applyBinary(link->op, value, right));
  }
  return value;
}

FailureOr<Val> Evaluator::evaluateChain(const Expr &expr) {
  Val left = TRY(evaluate(*expr.operands[0]->operands[0]));
  Val all = true;
  for (const Expr *link : expr.operands) {
    Val right = TRY(evaluate(*link->operands[1]));
    Val holds = TRY(applyBinary(link->op, left, right));
    if (holds.isIdentical(false))
      return holds;
    all = all.isIdentical(true) ? holds : TRY(applyBinary(Operator::BitAnd, all, holds));
    left = right;
  }
  return all;
}

/// As in Triton, a constant that decides the result ends the evaluation, and run-time operands are
/// all evaluated and combined element by element. As in Python, the result is the operand that
/// decides it, or the last.
FailureOr<Val> Evaluator::evaluateLogical(const Expr &expr, bool onlyTruth) {
  bool deciding = expr.op == Operator::Or;
  llvm::SmallVector<Tensor> undecided;
  size_t outer = builder.shortCircuits.size();
  Val result;
  for (const Expr *operand : expr.operands) {
    result = TRY(onlyTruth ? evaluateTruth(*operand) : evaluate(*operand));
    if (operand == expr.operands.back())
      break;
    if (const auto *tensor = result.as<Tensor>()) {
      undecided.push_back(*tensor);
      if (tensor->rank() == 0)
        builder.shortCircuits.emplace_back(*tensor, deciding);
      continue;
    }
    Val truth = TRY(truthOf(result));
    if (!truth.is<bool>())
      return builder.error() << "the truth of " << result << " must be known at compile time here";
    if (isTruthy(truth) == deciding)
      break;
  }
  builder.shortCircuits.truncate(outer);

  for (Tensor operand : llvm::reverse(undecided)) {
    std::optional<int64_t> number = result.toInt64();
    if (operand.dtype.isBool() && (number == 0 || number == 1)) {
      result = (number == 1) == deciding ? Val(deciding) : Val(operand);
    } else if (!result.is<Tensor>() && !result.isNumber()) {
      Val truth = TRY(truthOf(operand));
      if (!truth.is<bool>())
        return builder.error() << "'" << spelling(expr.op) << "' would give either " << operand
                               << " or " << result << ", which have no one type";
      result = isTruthy(truth) == deciding ? Val(operand) : result;
    } else if (operand.dtype.isBool() && result.is<Tensor>() &&
               result.as<Tensor>()->dtype.isBool()) {
      result = TRY(builder.binary(deciding ? Operator::BitOr : Operator::BitAnd, operand, result));
    } else {
      Val other = result.isNumber() && !Builder::holds(operand.dtype, result)
                      ? Val(TRY(builder.toTensor(result)))
                      : result;
      result = TRY(deciding ? builder.select(operand, operand, other)
                            : builder.select(operand, other, operand));
    }
  }
  return result;
}

FailureOr<Val> Evaluator::evaluateConditional(const Expr &expr) {
  Val truth = TRY(evaluateCondition(*expr.operands[0]));
  auto evaluateArm = [&](bool side) { return evaluate(*expr.operands[side ? 1 : 2]); };
  if (const auto *condition = truth.as<Tensor>()) {
    llvm::SaveAndRestore apart(frame->mayAssign, false);
    return frame->flow.choose(*condition, evaluateArm);
  }
  return evaluateArm(isTruthy(truth));
}

} // namespace despina::frontend
