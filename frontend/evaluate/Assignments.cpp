// Assignments. Values never change, so one to a part of a variable rebinds all of it:
//
//     x[i][2:4] += v    =>    row = x[i];  x = replaced(x, i, replaced(row, 2:4, row[2:4] + v))

#include "frontend/Indexing.h"
#include "frontend/evaluate/Constants.h"
#include "frontend/evaluate/Evaluator.h"

namespace despina::frontend {

using Kind = Expr::Kind;

Val Evaluator::decay(const Val &value) {
  if (frame->isConstexpr)
    return value;
  if (std::optional<DType> type = Builder::typeOfLiteral(value))
    return builder.constant(value, *type);
  if (!value.asTuple())
    return value;
  Record tuple = *value.asTuple();
  builder.spend(tuple.items.size());
  // A named tuple may mix run-time fields with constants, which must stay what they are.
  for (Val &item : tuple.items)
    item = tuple.fields.empty() ? decay(item) : item;
  return tuple;
}

bool Evaluator::isDeclaredConstexpr(StringRef name) const {
  const FunctionDef *definition = frame->callee.definition;
  return definition && isConstexprAnnotation(definition->declarations.lookup(name));
}

LogicalResult Evaluator::unpack(const Expr &target, const Val &value, Setter set) {
  if (target.kind != Kind::Tuple)
    return set(target, value);
  Span place = placeOf(target.span);
  if (!value.asRecord())
    return builder.error(place) << "cannot unpack " << value;

  std::vector<Val> items = TRY(itemsOf(builder, value));
  auto isStarred = [](const Expr *item) { return item->kind == Kind::Starred; };
  size_t stars = llvm::count_if(target.operands, isStarred);
  size_t fixed = target.operands.size() - stars;
  if (stars > 1 || items.size() < fixed || (stars == 0 && items.size() > fixed))
    return builder.error(place) << "cannot unpack " << items.size() << " values into "
                                << target.operands.size() << " targets";
  ArrayRef<Val> rest = items;
  for (const Expr *item : target.operands) {
    size_t count = isStarred(item) ? items.size() - fixed : 1;
    TRY(isStarred(item) ? unpack(*item->operands[0], Val::tuple(rest.take_front(count)), set)
                        : unpack(*item, rest.front(), set));
    rest = rest.drop_front(count);
  }
  return success();
}

static Complaint cannotAssign(Builder &builder, Span place) {
  return builder.error(place) << "cannot assign to a part of this value" << note;
}

LogicalResult Evaluator::assignItems(const Expr &target, Update compute) {
  Span place = placeOf(target.span);
  llvm::SmallVector<const Expr *, 2> subscripts;
  const Expr *root = &target;
  for (; root->kind == Kind::Subscript; root = root->operands[0])
    subscripts.insert(subscripts.begin(), root);

  llvm::SmallVector<Val, 2> indices;
  llvm::SmallVector<Tensor, 2> wholes;
  auto read = [&]() -> FailureOr<Val> {
    return Val(TRY(selectItems(builder, wholes.back(), indices.back())));
  };
  for (const Expr *subscript : subscripts) {
    Val whole = TRY(wholes.empty() ? evaluate(*root) : read());
    const auto *tile = whole.as<Tensor>();
    if (tile && tile->rank() == 0 && tile->dtype.isPointer())
      return cannotAssign(builder, place) << "it is a pointer: write to memory with tl.store";
    if (!tile || tile->rank() == 0)
      return cannotAssign(builder, place) << "only a tile takes one, and this is " << whole;
    if (root->kind != Kind::Name)
      return cannotAssign(builder, place) << "no variable holds the tile; give it a name first";
    wholes.push_back(*tile);
    indices.push_back(TRY(evaluate(*subscript->operands[1])));
  }
  Val part = TRY(compute(read));
  for (auto [whole, index] : llvm::reverse(llvm::zip_equal(wholes, indices)))
    part = TRY(replaceItems(builder, whole, index, part));

  if (frame->callee.definition->unreadTargets.contains(&target))
    return builder.error(place) << "nothing reads '" << root->text << "' after this assignment"
                                << note << "a tile is a value, so only this variable changes: "
                                << "return it, or write it to memory with tl.store";
  frame->flow.set(root->text, part);
  return success();
}

LogicalResult Evaluator::assignField(const Expr &target, Update compute) {
  const Expr &root = *target.operands[0];
  if (!frame->callee.constructs || root.kind != Kind::Name ||
      root.text != frame->callee.definition->parameters.front().name)
    return cannotAssign(builder, placeOf(target.span))
           << "only '__init__' sets an aggregate's fields; tl.aggregate_replace makes a new one";
  Val value = TRY(compute([&] { return evaluate(target); }));
  Val self = TRY(lookup(root.text));
  if (!self.asRecord(Record::Kind::Aggregate))
    return cannotAssign(builder, placeOf(target.span)) << "it is " << self;
  Record aggregate = *self.asRecord();
  size_t place = llvm::find(aggregate.fields, target.text) - aggregate.fields.begin();
  if (place == aggregate.fields.size()) {
    aggregate.fields.push_back(target.text);
    aggregate.items.emplace_back();
  }
  aggregate.items[place] = value;
  frame->flow.set(root.text, TRY(checkSize(builder, std::move(aggregate))));
  return success();
}

LogicalResult Evaluator::assign(const Expr &target, const Val &value, bool decays) {
  return unpack(target, value, [&](const Expr &leaf, const Val &item) -> LogicalResult {
    auto give = [&](auto /*read*/) -> FailureOr<Val> { return item; };
    if (leaf.kind == Kind::Subscript)
      return assignItems(leaf, give);
    if (leaf.kind == Kind::Attribute)
      return assignField(leaf, give);
    if (leaf.kind != Kind::Name)
      return builder.error(placeOf(leaf.span)) << "'*' can stand only in a tuple of targets";
    frame->flow.set(leaf.text, decays && !isDeclaredConstexpr(leaf.text) ? decay(item) : item);
    return success();
  });
}

LogicalResult Evaluator::executeAssign(const Stmt &stmt) {
  const Expr &first = *stmt.targets.front();
  if (stmt.isAugmented && (first.kind == Kind::Subscript || first.kind == Kind::Attribute)) {
    // The index is evaluated once: it may hold an atomic.
    auto combine = [&](llvm::function_ref<FailureOr<Val>()> read) -> FailureOr<Val> {
      Val old = TRY(read());
      return applyBinary(stmt.value->op, old, TRY(evaluate(*stmt.value->operands[1])));
    };
    return first.kind == Kind::Subscript ? assignItems(first, combine)
                                         : assignField(first, combine);
  }
  Val value = TRY(evaluate(*stmt.value));
  for (const Expr *target : stmt.targets)
    TRY(assign(*target, value, /*decays=*/!isConstexprAnnotation(stmt.extra)));
  return success();
}

} // namespace despina::frontend
