// Statements, apart from loops and assignments.

#include "frontend/evaluate/Constants.h"
#include "frontend/evaluate/Evaluator.h"
#include "ir/Dialect.h"

namespace despina::frontend {

using Kind = Stmt::Kind;

bool isConstexprAnnotation(const Expr *annotation) {
  if (annotation && annotation->kind == Expr::Kind::Subscript)
    annotation = annotation->operands[0];
  return annotation && annotation->text.ends_with("constexpr");
}

LogicalResult Evaluator::execute(const Suite &suite) {
  for (const Stmt *stmt : suite) {
    Visit visit(*this, stmt->span);
    TRY(visit.checkLimits());
    if (!TRY(frame->flow.proceed()))
      break;
    TRY(execute(*stmt));
  }
  return success();
}

LogicalResult Evaluator::execute(const Stmt &stmt) {
  switch (stmt.kind) {
  case Kind::Expression:
    return executeExpression(stmt);
  case Kind::Assign:
    TRY(executeAssign(stmt));
    for (const Expr *target : stmt.targets)
      TRY(showToWatcher(*target));
    break;
  case Kind::If:
    return executeIf(stmt);
  case Kind::For:
    return executeFor(stmt);
  case Kind::While:
    return executeWhile(stmt);
  case Kind::Return:
    return executeReturn(stmt);
  case Kind::Assert:
    return executeAssert(stmt);
  case Kind::Raise:
    return executeRaise(stmt);
  case Kind::Break:
    frame->flow.doBreak();
    break;
  case Kind::Continue:
    frame->flow.doContinue();
    break;
  case Kind::Pass:
    break;
  case Kind::Unsupported:
    return builder.error() << "a kernel cannot contain '" << stmt.span.text() << "' statements";
  }
  return success();
}

LogicalResult Evaluator::executeExpression(const Stmt &stmt) {
  if (stmt.value->kind == Expr::Kind::String)
    return success();
  if (stmt.value->kind != Expr::Kind::Call)
    return evaluate(*stmt.value);
  Val value = TRY(evaluateUnusedCall(*stmt.value, /*isStatement=*/true));
  ArrayRef<const Expr *> operands = stmt.value->operands;
  // As a statement, `tl.multiple_of(x, 16)` speaks of the variable.
  if (auto hint =
          value.is<Tensor>() ? value.as<Tensor>()->ir.getDefiningOp<tile::HintOp>() : nullptr;
      hint && operands.size() > 1 && operands[1]->kind == Expr::Kind::Name) {
    const Val *own = frame->flow.find(operands[1]->text);
    if (own && own->isIdentical(Tensor{hint.getSource(), value.as<Tensor>()->dtype}))
      frame->flow.refine(operands[1]->text, value);
  }
  if (operands[0]->text == "advance" && value.asRecord(Record::Kind::BlockPointer))
    return builder.error() << "the result of 'advance' is not used" << note
                           << "it returns a new block pointer, and leaves the old one as it was";
  return success();
}

LogicalResult Evaluator::executeIf(const Stmt &stmt) {
  builder.span = placeOf(stmt.value->span);
  Val truth = TRY(evaluateCondition(*stmt.value));
  if (const auto *condition = truth.as<Tensor>())
    return frame->flow.branch(
        *condition, [&] { return execute(stmt.body); }, [&] { return execute(stmt.otherwise); });
  return execute(isTruthy(truth) ? stmt.body : stmt.otherwise);
}

LogicalResult Evaluator::executeReturn(const Stmt &stmt) {
  const Callee &callee = frame->callee;
  Val value = TRY(callee.constructs ? lookup(callee.definition->parameters.front().name)
                                    : evaluate(*stmt.value));
  frame->flow.doReturn(frame->hasFoldedBranch && !frame->isPrelude ? decay(value) : value);
  return success();
}

LogicalResult Evaluator::executeAssert(const Stmt &stmt) {
  Val condition = TRY(evaluateTruth(*stmt.value));
  if (condition.isIdentical(true))
    return success();
  Val message =
      stmt.extra ? TRY(evaluate(*stmt.extra)) : Val::string(stmt.value->span.text().str());
  return callWith(*library.find("tl", frame->isConstexpr ? "static_assert" : "device_assert"),
                  {condition, Val::string(message.str())});
}

/// `raise` is how a kernel, or the prelude, refuses its compile-time arguments.
LogicalResult Evaluator::executeRaise(const Stmt &stmt) {
  if (!stmt.value || stmt.value->kind != Expr::Kind::Call || stmt.value->operands.size() != 2)
    return builder.error() << "this 'raise' statement is reached";
  Val message = TRY(evaluate(*stmt.value->operands[1]));
  return builder.error() << message.str();
}

} // namespace despina::frontend
