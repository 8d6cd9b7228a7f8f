// The top level of a kernel file, which is read and never run.
//
// Imports, assignments, @jit functions, named tuples and aggregates become bindings. Other
// statements are skipped, and Effects.h finds what they might have changed.

#include "frontend/syntax/Effects.h"
#include "frontend/syntax/Parser.h"

namespace despina::frontend {

using Kind = Binding::Kind;

LogicalResult Parser::parseFile(SyntaxTree &tree, Diagnostic &diagnostic) {
  Parser parser(tree, TRY(tokenize(tree.source, diagnostic)), diagnostic);
  while (parser.peek().kind != Token::Kind::End)
    TRY(parser.parseTopLevel());
  findEffects(tree, parser.tokens);
  return success();
}

void Parser::bind(StringRef name, Binding binding) { tree.bindings[name].push_back(binding); }

LogicalResult Parser::parseTopLevel() {
  if (peek().kind == Token::Kind::Indent)
    return error(peek().span) << "this line is indented further than the one before it";
  if (peek().is("@") || peek().is("def") || peek().is("class"))
    return parseTopLevelDefinition();
  if (peek().is("if") && peek(1).is("__name__") && peek(2).is("==")) {
    skipStatement();
    return success();
  }
  if (opensBlock() || llvm::is_contained({"if", "elif", "else", "for", "while", "with", "try",
                                          "except", "finally", "async"},
                                         peek().text()))
    return skimCompoundStatement();

  do {
    if (peek().is("import") || peek().is("from")) {
      TRY(parseImport(/*onlyIfNew=*/false));
    } else if (peek().is("type") && peek(1).kind == Token::Kind::Name) {
      skipSimpleStatement();
    } else {
      const Stmt *stmt = TRY(parseSimpleStatement());
      for (const Expr *target : stmt->targets)
        bindConstants(target, stmt->value, stmt->span);
    }
  } while (accept(";") && peek().kind != Token::Kind::Newline);
  if (!accept(Token::Kind::Newline))
    return expected("the end of the statement");
  return success();
}

void Parser::bindConstants(const Expr *target, const Expr *value, Span statement) {
  if (target->kind == Expr::Kind::Name) {
    bind(target->text, {value ? Kind::Constant : Kind::Skipped, statement, {}, value});
    return;
  }
  if (target->kind != Expr::Kind::Tuple && target->kind != Expr::Kind::Starred)
    return;
  bool hasStar = llvm::any_of(target->operands,
                              [](const Expr *item) { return item->kind == Expr::Kind::Starred; });
  for (auto [position, item] : llvm::enumerate(target->operands)) {
    Expr *index = make(Expr::Kind::Int, item->span);
    index->integer = &tree.integers.emplace_back(64, position);
    bindConstants(item,
                  value && !hasStar ? make(Expr::Kind::Subscript, value->span, {value, index})
                                    : nullptr,
                  statement);
  }
}

LogicalResult Parser::parseTopLevelDefinition() {
  Span first = peek().span;
  llvm::SmallVector<StringRef, 2> decorators = TRY(parseDecorators());
  if (peek().is("def") && llvm::any_of(decorators, [](StringRef word) {
        return llvm::is_contained({"jit", "constexpr_function", "builtin", "extern"}, word);
      })) {
    const FunctionDef *definition = TRY(parseDefinition(decorators));
    bind(definition->name, {.kind = Kind::Function, .span = first, .function = definition});
    return success();
  }
  bool isTuple = peek(2).is("(") && (peek(3).is("NamedTuple") || peek(5).is("NamedTuple"));
  if (peek().is("class") && (isTuple || llvm::is_contained(decorators, "aggregate")))
    return parseClass(decorators);
  bind(peek(1).text(), {Kind::Skipped, peek().span});
  skipStatement();
  return success();
}

LogicalResult Parser::parseClass(ArrayRef<StringRef> decorators) {
  Span first = take().span;
  Token name = TRY(expectName());
  FunctionDef &definition = tree.functions.emplace_back();
  definition.name = name.text();
  definition.span = name.span;
  definition.decorators.assign(decorators);
  if (peek().is("["))
    skipBracketed();
  if (accept("(")) {
    ArrayRef<const Expr *> bases =
        TRY(parseCall(make(Expr::Kind::Name, name.span)))->operands.drop_front();
    if (!bases.empty())
      definition.base = bases.size() == 1 ? bases[0] : make(Expr::Kind::Tuple, since(first), bases);
  }
  TRY(expect(":"));
  bool isBlock = accept(Token::Kind::Newline) && accept(Token::Kind::Indent);
  do
    TRY(parseMember(definition));
  while (isBlock && !accept(Token::Kind::Dedent) && peek().kind != Token::Kind::End);
  bind(definition.name,
       {.kind = definition.hasDecorator("aggregate") ? Kind::Function : Kind::TupleClass,
        .span = first,
        .function = &definition});
  return success();
}

LogicalResult Parser::parseMember(FunctionDef &owner) {
  llvm::SmallVector<StringRef, 2> decorators = TRY(parseDecorators());
  if (peek().is("def") && owner.hasDecorator("aggregate")) {
    owner.methods.push_back(TRY(parseDefinition(decorators)));
    return success();
  }
  if (peek().kind == Token::Kind::Name && (peek(1).is(":") || peek(1).is("="))) {
    Parameter field{.name = peek().text(), .span = take().span};
    if (accept(":"))
      field.annotation = TRY(parseExpression());
    if (accept("="))
      field.defaultValue = TRY(parseList(&Parser::parseStarred));
    if (field.annotation)
      owner.parameters.push_back(field);
    if (field.defaultValue)
      owner.constants.push_back(field);
  }
  skipStatement();
  return success();
}

FailureOr<std::string> Parser::parseDottedName() {
  std::string path;
  do
    path += (path.empty() ? "" : ".") + TRY(expectName()).text().str();
  while (accept("."));
  return path;
}

LogicalResult Parser::parseImport(bool onlyIfNew) {
  Span first = peek().span;
  std::string package;
  if (take().is("from")) {
    while (accept(".") || accept("..."))
      package += '.';
    if (!peek().is("import"))
      package += TRY(parseDottedName());
    TRY(expect("import"));
    if (accept("*")) {
      tree.imports.push_back(package);
      tree.starImports.push_back({Kind::Import, since(first), StringRef(package).copy(tree.arena)});
      return success();
    }
    if (!package.ends_with('.'))
      package += '.';
  }
  bool isParenthesized = accept("(");
  do {
    StringRef name = peek().text();
    std::string path = package + TRY(parseDottedName());
    tree.imports.push_back(path);
    if (accept("as"))
      name = TRY(expectName()).text();
    else if (package.empty())
      path = name;
    if (!onlyIfNew || !tree.bindings.contains(name))
      bind(name, {Kind::Import, since(first), StringRef(path).copy(tree.arena)});
    else if (tree.bindings[name].back().kind != Kind::Import)
      bind(name, {Kind::Skipped, since(first)});
  } while (accept(",") && !peek().is(")"));
  return isParenthesized ? expect(")") : success();
}

/// Of imports under `try` or `if`, which look for a name where each release keeps it, the first
/// counts.
LogicalResult Parser::skimCompoundStatement() {
  size_t begin = next;
  skipStatement();
  size_t end = next;
  for (next = begin + 1; next < end;) {
    const Token &previous = tokens[next - 1];
    bool startsStatement =
        previous.kind >= Token::Kind::Newline || previous.is(";") || previous.is(":");
    if (startsStatement && (peek().is("import") || peek().is("from"))) {
      TRY(parseImport(/*onlyIfNew=*/true));
    } else if (peek().is("def") || peek().is("class")) {
      bind(peek(1).text(), {Kind::Skipped, peek().span});
      skipStatement();
    } else {
      skipBracketed();
    }
  }
  next = end;
  return success();
}

} // namespace despina::frontend
