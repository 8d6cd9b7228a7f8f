// The grammar of statements and of function definitions.

#include "frontend/syntax/Liveness.h"
#include "frontend/syntax/Parser.h"

#include "llvm/Support/SaveAndRestore.h"

namespace despina::frontend {

using Kind = Stmt::Kind;

FailureOr<const FunctionDef *> Parser::parseFunction(SyntaxTree &tree, Diagnostic &diagnostic) {
  Parser parser(tree, TRY(tokenize(tree.source, diagnostic)), diagnostic);
  llvm::SmallVector<StringRef, 2> decorators = TRY(parser.parseDecorators());
  return TRY(parser.parseDefinition(decorators));
}

Stmt *Parser::makeStmt(Kind kind, Span span) {
  return &tree.statements.emplace_back(Stmt{.kind = kind, .span = span});
}

FailureOr<llvm::SmallVector<StringRef, 2>> Parser::parseDecorators() {
  llvm::SmallVector<StringRef, 2> words;
  while (accept("@")) {
    while (peek(1).is("."))
      next += 2;
    words.push_back(peek().text());
    skipStatement();
  }
  return words;
}

FailureOr<FunctionDef *> Parser::parseDefinition(ArrayRef<StringRef> decorators) {
  TRY(expect("def"));
  Token name = TRY(expectName());
  FunctionDef &definition = tree.functions.emplace_back();
  definition.name = name.text();
  definition.span = name.span;
  definition.decorators.assign(decorators);
  if (peek().is("["))
    skipBracketed();
  TRY(parseParameters(definition));
  if (accept("->"))
    TRY(parseExpression());
  llvm::SaveAndRestore inFunction(function, &definition);
  TRY(parseSuite(definition.body));
  definition.unreadTargets = findUnreadTargets(definition.body);
  return &definition;
}

LogicalResult Parser::parseParameters(FunctionDef &definition) {
  TRY(expect("("));
  auto kind = Parameter::Kind::Plain;
  while (!accept(")")) {
    if (accept("**"))
      kind = Parameter::Kind::RestOfKeywords;
    bool isRest = accept("*");
    if (isRest ? !peek().is(",") : !accept("/")) {
      Token name = TRY(expectName());
      if (!definition.locals.insert(name.text()).second)
        return error(name.span) << "there are two parameters named '" << name.text() << "'";
      Parameter parameter{isRest ? Parameter::Kind::Rest : kind, name.text(), name.span};
      if (accept(":"))
        parameter.annotation = TRY(parseExpression());
      if (accept("="))
        parameter.defaultValue = TRY(parseExpression());
      definition.parameters.push_back(parameter);
    }
    if (isRest)
      kind = Parameter::Kind::KeywordOnly;
    if (!accept(",") && !peek().is(")"))
      return expected("',' or ')'");
  }
  return success();
}

/// From the colon.
LogicalResult Parser::parseSuite(Suite &suite) {
  TRY(expect(":"));
  if (!accept(Token::Kind::Newline))
    return parseSimpleStatements(suite);
  if (!accept(Token::Kind::Indent))
    return expected("an indented block");
  while (!accept(Token::Kind::Dedent))
    TRY(parseStatement(suite));
  return success();
}

LogicalResult Parser::parseStatement(Suite &suite) {
  if (peek().kind == Token::Kind::Indent)
    return error(peek().span) << "this line is indented further than the one before it";
  if (peek().is("if")) {
    suite.push_back(TRY(parseIf()));
  } else if (peek().is("for") || peek().is("while")) {
    suite.push_back(TRY(parseLoop()));
  } else if (llvm::is_contained({"def", "class", "with", "try", "except", "finally", "async", "@"},
                                peek().text()) ||
             (peek().is("match") && opensBlock())) {
    suite.push_back(makeStmt(Kind::Unsupported, peek().span));
    skipStatement();
    if (peek().is("else"))
      skipStatement();
  } else {
    return parseSimpleStatements(suite);
  }
  return success();
}

LogicalResult Parser::parseSimpleStatements(Suite &suite) {
  do
    suite.push_back(TRY(parseSimpleStatement()));
  while (accept(";") && peek().kind != Token::Kind::Newline);
  if (!accept(Token::Kind::Newline))
    return expected("the end of the statement");
  return success();
}

FailureOr<Stmt *> Parser::parseSimpleStatement() {
  Span first = peek().span;
  if (accept("pass"))
    return makeStmt(Kind::Pass, first);
  if (accept("break") || accept("continue")) {
    if (loops.empty())
      return error(first) << "'" << first.text() << "' is outside a loop";
    return makeStmt(first.text() == "break" ? Kind::Break : Kind::Continue, first);
  }
  if (llvm::is_contained({"import", "from", "global", "nonlocal", "del"}, peek().text())) {
    skipSimpleStatement();
    return makeStmt(Kind::Unsupported, first);
  }

  Stmt *stmt = nullptr;
  if (accept("return")) {
    stmt = makeStmt(Kind::Return, first);
    stmt->value =
        startsExpression() ? TRY(parseList(&Parser::parseStarred)) : make(Expr::Kind::None, first);
  } else if (accept("assert")) {
    stmt = makeStmt(Kind::Assert, first);
    stmt->value = TRY(parseExpression());
    if (accept(","))
      stmt->extra = TRY(parseExpression());
  } else if (accept("raise")) {
    stmt = makeStmt(Kind::Raise, first);
    if (startsExpression())
      stmt->value = TRY(parseExpression());
    if (accept("from"))
      TRY(parseExpression());
  } else {
    stmt = TRY(parseAssignment());
  }
  stmt->span = since(first);
  return stmt;
}

/// An assignment of any kind, or a bare expression.
FailureOr<Stmt *> Parser::parseAssignment() {
  Span first = peek().span;
  Stmt *stmt = makeStmt(Kind::Assign, first);
  stmt->value = TRY(parseList(&Parser::parseStarred));

  if (accept(":")) {
    stmt->extra = TRY(parseExpression());
    if (!peek().is("=")) {
      if (function)
        function->declarations[stmt->value->text] = stmt->extra;
      return makeStmt(Kind::Pass, first);
    }
  }
  for (auto index = 0; index <= static_cast<int>(Operator::BitXor); ++index) {
    auto op = static_cast<Operator>(index);
    if (peek().kind == Token::Kind::Symbol && peek().text().drop_back() == spelling(op) &&
        peek().text().back() == '=') {
      take();
      const Expr *right = TRY(parseList(&Parser::parseStarred));
      stmt->targets.push_back(stmt->value);
      stmt->isAugmented = true;
      stmt->value = make(Expr::Kind::Binary, since(first), op, {stmt->value, right});
    }
  }
  while (!stmt->isAugmented && accept("=")) {
    stmt->targets.push_back(stmt->value);
    stmt->value = TRY(parseList(&Parser::parseStarred));
  }
  for (const Expr *target : stmt->targets)
    TRY(declareTarget(target));
  if (stmt->targets.empty())
    stmt->kind = Kind::Expression;
  return stmt;
}

LogicalResult Parser::declareTarget(const Expr *target, llvm::SmallVectorImpl<StringRef> *names) {
  switch (target->kind) {
  case Expr::Kind::Name:
    if (function)
      function->locals.insert(target->text);
    if (!loops.empty())
      loops.back().insert(target->text);
    if (names)
      names->push_back(target->text);
    return success();
  case Expr::Kind::Tuple:
  case Expr::Kind::Starred:
    for (const Expr *item : target->operands)
      TRY(declareTarget(item, names));
    return success();
  case Expr::Kind::Attribute:
  case Expr::Kind::Subscript:
    if (!loops.empty() && target->root().kind == Expr::Kind::Name)
      loops.back().insert(target->root().text);
    return success();
  default:
    return error(target->span) << "cannot assign to this expression";
  }
}

FailureOr<Stmt *> Parser::parseIf() {
  Stmt *head = nullptr;
  Stmt *last = nullptr;
  do {
    Stmt *stmt = makeStmt(Kind::If, take().span);
    stmt->value = TRY(parseExpression());
    TRY(parseSuite(stmt->body));
    if (last)
      last->otherwise.push_back(stmt);
    else
      head = stmt;
    last = stmt;
  } while (peek().is("elif"));
  if (accept("else"))
    TRY(parseSuite(last->otherwise));
  return head;
}

FailureOr<Stmt *> Parser::parseLoop() {
  Span first = peek().span;
  Stmt *stmt = makeStmt(take().is("for") ? Kind::For : Kind::While, first);
  llvm::SmallVector<StringRef> targets;
  if (stmt->kind == Kind::For) {
    stmt->targets.push_back(TRY(parseList(&Parser::parseTarget)));
    TRY(declareTarget(stmt->targets.front(), &targets));
    TRY(expect("in"));
  }
  stmt->value = TRY(parseList(&Parser::parseStarred));
  stmt->span = since(first);

  // An outer loop with the same target reads what this one leaves behind.
  for (StringRef name : targets)
    if (name != "_" && llvm::is_contained(loopTargets, name))
      function->readOutsideLoops.insert(name);
  loopTargets.append(targets);
  loops.emplace_back();
  TRY(parseSuite(stmt->body));
  stmt->assigned.assign(loops.back().begin(), loops.back().end());
  loops.pop_back();
  loopTargets.pop_back_n(targets.size());
  if (!loops.empty())
    loops.back().insert_range(stmt->assigned);

  if (accept("else"))
    TRY(parseSuite(stmt->otherwise));
  return stmt;
}

/// Whether the current line ends in a colon.
bool Parser::opensBlock() const {
  size_t ahead = 1;
  while (peek(ahead).kind != Token::Kind::Newline && peek(ahead).kind != Token::Kind::End)
    ++ahead;
  return peek(ahead - 1).is(":");
}

void Parser::skipSimpleStatement() {
  while (!peek().is(";") && peek().kind != Token::Kind::Newline && peek().kind != Token::Kind::End)
    take();
}

/// Takes the rest of the line, and the block under it.
void Parser::skipStatement() {
  while (!accept(Token::Kind::Newline) && peek().kind != Token::Kind::End)
    take();
  for (int open = accept(Token::Kind::Indent) ? 1 : 0; open > 0;) {
    Token::Kind kind = take().kind;
    if (kind == Token::Kind::Indent)
      ++open;
    else if (kind == Token::Kind::Dedent || kind == Token::Kind::End)
      --open;
  }
}

} // namespace despina::frontend
