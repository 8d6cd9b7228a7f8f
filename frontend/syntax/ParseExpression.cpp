// The grammar of expressions.

#include "frontend/Limits.h"
#include "frontend/syntax/Parser.h"

#include "llvm/Support/SaveAndRestore.h"

namespace despina::frontend {

using Kind = Expr::Kind;

std::string specialName(Operator op, bool isReflected) {
  static constexpr StringRef words[] = {
      "add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "lshift", "rshift",
      "and", "or",  "xor", "eq",      "ne",       "lt",  "le",  "gt",     "ge",     "",
      "",    "",    "",    "",        "",         "",    "neg", "pos",    "invert"};
  auto index = static_cast<size_t>(op);
  if (isReflected && op >= Operator::Lt)
    index = op <= Operator::Le ? index + 2 : index - 2;
  return ((isReflected && !isComparison(op) ? "__r" : "__") + words[index] + "__").str();
}

StringRef spelling(Operator op) {
  static constexpr StringRef spellings[] = {
      "+",      "-",  "*",      "/",   "//", "%",   "**", "@", "<<", ">>",
      "&",      "|",  "^",      "==",  "!=", "<",   "<=", ">", ">=", "is",
      "is not", "in", "not in", "and", "or", "not", "-",  "+", "~"};
  return spellings[static_cast<size_t>(op)];
}

static bool isKeyword(StringRef name) {
  static const llvm::DenseSet<StringRef> keywords = {
      "False", "None",     "True",  "and",    "as",   "assert", "async",  "await",    "break",
      "class", "continue", "def",   "del",    "elif", "else",   "except", "finally",  "for",
      "from",  "global",   "if",    "import", "in",   "is",     "lambda", "nonlocal", "not",
      "or",    "pass",     "raise", "return", "try",  "while",  "with",   "yield"};
  return keywords.contains(name);
}

Complaint Parser::expected(const llvm::Twine &what) {
  Complaint complaint = error(peek().span) << "expected " << what << ", found ";
  switch (peek().kind) {
  case Token::Kind::Newline:
    return complaint << "the end of the line";
  case Token::Kind::Indent:
    return complaint << "an indented line";
  case Token::Kind::Dedent:
  case Token::Kind::End:
    return complaint << "the end of the block";
  default:
    return complaint << "'" << peek().text().take_front(40) << "'";
  }
}

LogicalResult Parser::expect(StringRef spelling) {
  if (!accept(spelling))
    return expected("'" + spelling + "'");
  return success();
}

FailureOr<Token> Parser::expectName() {
  if (peek().kind != Token::Kind::Name || isKeyword(peek().text()))
    return expected("a name");
  return take();
}

LogicalResult Parser::checkDepth() {
  if (depth > limits::syntaxDepth)
    return error(peek().span) << "this is nested more than " << limits::syntaxDepth << " deep";
  return success();
}

Expr *Parser::make(Kind kind, Span span, ArrayRef<const Expr *> operands, StringRef text) {
  return new (tree.arena)
      Expr{.kind = kind, .span = span, .text = text, .operands = operands.copy(tree.arena)};
}

Expr *Parser::make(Kind kind, Span span, Operator op, ArrayRef<const Expr *> operands) {
  Expr *expr = make(kind, span, operands);
  expr->op = op;
  return expr;
}

bool Parser::startsExpression() const {
  StringRef text = peek().text();
  switch (peek().kind) {
  case Token::Kind::Name:
    return !isKeyword(text) ||
           llvm::is_contained({"None", "True", "False", "not", "lambda", "await", "yield"}, text);
  case Token::Kind::Symbol:
    return llvm::is_contained({"(", "[", "{", "-", "+", "~", "*", "..."}, text);
  default:
    return peek().kind == Token::Kind::Number || peek().kind == Token::Kind::String;
  }
}

/// One item, or a tuple of them without its parentheses.
Parser::ExprResult Parser::parseList(ExprResult (Parser::*parseItem)()) {
  Span first = peek().span;
  Exprs items{TRY((this->*parseItem)())};
  if (!peek().is(","))
    return items.front();
  bool allowsSlices = parseItem == &Parser::parseIndex;
  while (accept(",") && (startsExpression() || (allowsSlices && peek().is(":"))))
    items.push_back(TRY((this->*parseItem)()));
  return make(Kind::Tuple, since(first), items);
}

Parser::ExprResult Parser::parseStarred() {
  Span first = peek().span;
  if (!accept("*"))
    return parseExpression();
  const Expr *operand = TRY(parseExpression());
  return make(Kind::Starred, since(first), operand);
}

/// What stands between `for` and `in`.
Parser::ExprResult Parser::parseTarget() {
  Span first = peek().span;
  llvm::SaveAndRestore<FunctionDef *> notARead(function, nullptr);
  bool isStarred = accept("*");
  const Expr *target = TRY(parsePostfix());
  return isStarred ? make(Kind::Starred, since(first), target) : target;
}

Parser::ExprResult Parser::parseExpression() {
  llvm::SaveAndRestore nested(depth, depth + 1);
  TRY(checkDepth());
  Span first = peek().span;
  if (peek().is("lambda"))
    return parseLambda();
  if (accept("yield") || accept("await")) {
    accept("from");
    if (startsExpression())
      TRY(parseExpression());
    return make(Kind::Unsupported, since(first), {}, "a generator or a coroutine");
  }
  const Expr *value = TRY(parseLogical(Operator::Or));
  if (accept(":=")) {
    if (value->kind != Kind::Name)
      return error(value->span) << "':=' assigns only to a name";
    TRY(declareTarget(value));
    const Expr *assigned = TRY(parseExpression());
    return make(Kind::Named, since(first), assigned, value->text);
  }
  if (!accept("if"))
    return value;
  const Expr *test = TRY(parseLogical(Operator::Or));
  TRY(expect("else"));
  const Expr *otherwise = TRY(parseExpression());
  return make(Kind::Conditional, since(first), {test, value, otherwise});
}

Parser::ExprResult Parser::parseLambda() {
  Span first = take().span;
  while (!accept(":")) {
    if (!accept(",") && !accept("*") && !accept("**") && !accept("/")) {
      TRY(expectName());
      if (accept("="))
        TRY(parseExpression());
    }
  }
  TRY(parseExpression());
  return make(Kind::Unsupported, since(first), {}, "a lambda");
}

Parser::ExprResult Parser::parseLogical(Operator op) {
  Span first = peek().span;
  Exprs operands;
  do
    operands.push_back(TRY(op == Operator::Or ? parseLogical(Operator::And) : parseNot()));
  while (accept(spelling(op)));
  return operands.size() == 1 ? operands.front() : make(Kind::Logical, since(first), op, operands);
}

Parser::ExprResult Parser::parseNot() {
  Span first = peek().span;
  if (!accept("not"))
    return parseComparison();
  llvm::SaveAndRestore nested(depth, depth + 1);
  TRY(checkDepth());
  const Expr *operand = TRY(parseNot());
  return make(Kind::Unary, since(first), Operator::Not, operand);
}

Parser::ExprResult Parser::parseComparison() {
  auto acceptOperator = [&]() -> std::optional<Operator> {
    using enum Operator;
    for (Operator op : {Eq, Ne, Lt, Le, Gt, Ge, In})
      if (accept(spelling(op)))
        return op;
    if (accept("is"))
      return accept("not") ? IsNot : Is;
    if (peek(1).is("in") && accept("not") && accept("in"))
      return NotIn;
    return std::nullopt;
  };
  Span first = peek().span;
  const Expr *left = TRY(parseBinary(1));
  Exprs links;
  bool isAmbiguous = false;
  while (std::optional<Operator> op = acceptOperator()) {
    // In `i > 0 & i < n` the middle operand is `0 & i`, which nobody means.
    if (!links.empty() && left->kind == Kind::Binary && left->op >= Operator::BitAnd &&
        left->op <= Operator::BitXor && left->span.end == links.back()->span.end)
      isAmbiguous = true;
    const Expr *right = TRY(parseBinary(1));
    links.push_back(make(Kind::Binary, since(first), *op, {left, right}));
    left = right;
  }
  if (isAmbiguous)
    return make(Kind::Unsupported, since(first), {},
                "comparisons joined by '&', '|' or '^' without parentheses around each");
  if (links.size() > 1)
    return make(Kind::Chain, since(first), links);
  return links.empty() ? left : links.front();
}

Parser::ExprResult Parser::parseBinary(int minimumPrecedence) {
  using enum Operator;
  static constexpr std::pair<Operator, int> precedences[] = {
      {BitOr, 1}, {BitXor, 2}, {BitAnd, 3}, {Shl, 4},      {Shr, 4}, {Add, 5},
      {Sub, 5},   {Mul, 6},    {Div, 6},    {FloorDiv, 6}, {Mod, 6}, {MatMul, 6}};
  Span first = peek().span;
  const Expr *left = TRY(parseUnary());
  while (true) {
    const auto *row =
        llvm::find_if(precedences, [&](auto entry) { return peek().is(spelling(entry.first)); });
    if (row == std::end(precedences) || row->second < minimumPrecedence)
      return left;
    take();
    const Expr *right = TRY(parseBinary(row->second + 1));
    left = make(Kind::Binary, since(first), row->first, {left, right});
  }
}

Parser::ExprResult Parser::parseUnary() {
  Span first = peek().span;
  auto parseOperand = [&]() -> ExprResult {
    llvm::SaveAndRestore nested(depth, depth + 1);
    TRY(checkDepth());
    return parseUnary();
  };
  for (Operator op : {Operator::Neg, Operator::Pos, Operator::Invert}) {
    if (accept(spelling(op))) {
      const Expr *operand = TRY(parseOperand());
      return make(Kind::Unary, since(first), op, operand);
    }
  }
  const Expr *base = TRY(parsePostfix());
  if (!accept("**"))
    return base;
  const Expr *exponent = TRY(parseOperand());
  return make(Kind::Binary, since(first), Operator::Pow, {base, exponent});
}

Parser::ExprResult Parser::parsePostfix() {
  Span first = peek().span;
  const Expr *value = TRY(parseAtom());
  while (true) {
    if (accept(".")) {
      StringRef name = TRY(expectName()).text();
      value = make(Kind::Attribute, since(first), value, name);
    } else if (accept("(")) {
      value = TRY(parseCall(value));
    } else if (accept("[")) {
      const Expr *index = TRY(parseList(&Parser::parseIndex));
      TRY(expect("]"));
      value = make(Kind::Subscript, since(first), {value, index});
    } else {
      return value;
    }
  }
}

Parser::ExprResult Parser::parseCall(const Expr *callee) {
  Exprs operands{callee};
  bool afterKeyword = false;
  while (!peek().is(")")) {
    Span first = peek().span;
    if (accept("**")) {
      const Expr *value = TRY(parseExpression());
      operands.push_back(make(Kind::Keyword, since(first), value));
      afterKeyword = true;
    } else if (peek(1).is("=")) {
      StringRef name = TRY(expectName()).text();
      take();
      const Expr *value = TRY(parseExpression());
      operands.push_back(make(Kind::Keyword, since(first), value, name));
      afterKeyword = true;
    } else {
      const Expr *value = TRY(parseStarred());
      if (afterKeyword && value->kind != Kind::Starred)
        return error(value->span) << "a positional argument follows a keyword argument";
      operands.push_back(peek().is("for") ? TRY(parseComprehension(value)) : value);
    }
    if (!accept(",") && !peek().is(")"))
      return expected("',' or ')'");
  }
  take();
  return make(Kind::Call, since(callee->span), operands);
}

Parser::ExprResult Parser::parseIndex() {
  Span first = peek().span;
  const Expr *start = peek().is(":") ? make(Kind::None, first) : TRY(parseStarred());
  if (!accept(":"))
    return start;
  auto parseBound = [&] {
    return startsExpression() ? parseExpression() : make(Kind::None, first);
  };
  const Expr *stop = TRY(parseBound());
  const Expr *step = accept(":") ? TRY(parseBound()) : make(Kind::None, first);
  return make(Kind::Slice, since(first), {start, stop, step});
}

Parser::ExprResult Parser::parseAtom() {
  Span first = peek().span;
  if (peek().kind == Token::Kind::Number)
    return parseNumber();
  if (peek().kind == Token::Kind::String)
    return parseStrings();
  if (peek().is("(") || peek().is("["))
    return parseBracketed();
  if (peek().is("{"))
    return parseBraced();
  for (auto [word, kind] : {std::pair("None", Kind::None), std::pair("True", Kind::True),
                            std::pair("False", Kind::False), std::pair("...", Kind::Ellipsis)})
    if (accept(word))
      return make(kind, first);
  if (peek().kind != Token::Kind::Name || isKeyword(peek().text()))
    return expected("an expression");

  StringRef name = take().text();
  if (function && !llvm::is_contained(loopTargets, name))
    function->readOutsideLoops.insert(name);
  return make(Kind::Name, first, {}, name);
}

Parser::ExprResult Parser::parseBracketed() {
  Span first = peek().span;
  StringRef close = take().is("(") ? ")" : "]";
  StringRef name = close == "]" ? "list" : "";
  Exprs items;
  while (!accept(close)) {
    const Expr *item = TRY(parseStarred());
    if (items.empty() && peek().is("for")) {
      item = TRY(parseComprehension(item));
      TRY(expect(close));
      return make(Kind::Comprehension, item->span, item->operands, name);
    }
    if (items.empty() && close == ")" && accept(close))
      return item;
    items.push_back(item);
    if (!accept(",") && !peek().is(close))
      return expected("',' or '" + close + "'");
  }
  return make(Kind::Tuple, since(first), items, name);
}

Parser::ExprResult Parser::parseBraced() {
  size_t opening = next;
  Span first = take().span;
  Exprs operands;
  while (!peek().is("}") && !peek().is("**")) {
    operands.push_back(TRY(parseStarred()));
    if (!accept(":"))
      break;
    operands.push_back(TRY(parseExpression()));
    if (!accept(","))
      break;
  }
  if (operands.size() % 2 == 0 && accept("}"))
    return make(Kind::Dict, since(first), operands);
  next = opening;
  skipBracketed();
  return make(Kind::Unsupported, since(first), {}, "a set, or a dictionary with 'for' or '**'");
}

Parser::ExprResult Parser::parseComprehension(const Expr *element) {
  llvm::SaveAndRestore nested(depth);
  Exprs operands{element};
  while (peek().is("for") || peek().is("if")) {
    ++depth;
    TRY(checkDepth());
    Span first = peek().span;
    if (take().is("if")) {
      operands.push_back(TRY(parseLogical(Operator::Or)));
      continue;
    }
    const Expr *target = TRY(parseList(&Parser::parseTarget));
    TRY(expect("in"));
    const Expr *iterable = TRY(parseLogical(Operator::Or));
    operands.push_back(make(Kind::ForClause, since(first), {target, iterable}));
  }
  return make(Kind::Comprehension, since(element->span), operands);
}

/// Takes one token, and if that opens a bracket, everything up to the one that closes it.
void Parser::skipBracketed() {
  int open = 0;
  do {
    const Token &token = take();
    if (token.is("(") || token.is("[") || token.is("{"))
      ++open;
    else if (token.is(")") || token.is("]") || token.is("}"))
      --open;
  } while (open > 0 && peek().kind != Token::Kind::End);
}

} // namespace despina::frontend
