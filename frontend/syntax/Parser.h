// A recursive-descent parser for Python: expressions in ParseExpression.cpp, their literals in
// ParseLiteral.cpp, statements in ParseStatement.cpp, a kernel file's top level in ParseFile.cpp.

#pragma once

#include "frontend/syntax/AST.h"
#include "frontend/syntax/Lexer.h"

namespace despina::frontend {

class Parser {
public:
  /// The source is one function's definition.
  static FailureOr<const FunctionDef *> parseFunction(SyntaxTree &tree, Diagnostic &diagnostic);
  /// The source is a kernel file. Fills in the tree's bindings.
  static LogicalResult parseFile(SyntaxTree &tree, Diagnostic &diagnostic);

private:
  using ExprResult = FailureOr<const Expr *>;
  using Exprs = llvm::SmallVector<const Expr *, 4>;

  Parser(SyntaxTree &tree, std::vector<Token> tokens, Diagnostic &diagnostic)
      : tree(tree), tokens(std::move(tokens)), diagnostic(diagnostic) {}

  // Tokens.
  const Token &peek(size_t ahead = 0) const {
    return tokens[std::min(next + ahead, tokens.size() - 1)];
  }
  const Token &take() { return peek().kind == Token::Kind::End ? peek() : tokens[next++]; }
  bool accept(StringRef spelling) { return peek().is(spelling) && (take(), true); }
  bool accept(Token::Kind kind) { return peek().kind == kind && (take(), true); }
  LogicalResult expect(StringRef spelling);
  FailureOr<Token> expectName();
  Complaint error(Span span) { return complain(diagnostic, span); }
  Complaint expected(const llvm::Twine &what);
  /// From `first` to the last token taken.
  Span since(Span first) const { return first.to(tokens[next - 1].span); }
  LogicalResult checkDepth();

  // Expressions, from the loosest binding to the tightest.
  Expr *make(Expr::Kind kind, Span span, ArrayRef<const Expr *> operands = {}, StringRef text = {});
  Expr *make(Expr::Kind kind, Span span, Operator op, ArrayRef<const Expr *> operands);
  bool startsExpression() const;
  ExprResult parseList(ExprResult (Parser::*parseItem)());
  ExprResult parseStarred();
  ExprResult parseTarget();
  ExprResult parseExpression();
  ExprResult parseLambda();
  ExprResult parseLogical(Operator op);
  ExprResult parseNot();
  ExprResult parseComparison();
  ExprResult parseBinary(int minimumPrecedence);
  ExprResult parseUnary();
  ExprResult parsePostfix();
  ExprResult parseCall(const Expr *callee);
  ExprResult parseIndex();
  ExprResult parseAtom();
  ExprResult parseBracketed();
  ExprResult parseBraced();
  ExprResult parseComprehension(const Expr *element);
  void skipBracketed();

  // Literals.
  ExprResult parseNumber();
  ExprResult parseStrings();
  LogicalResult parseStringPieces(Token token, Exprs &pieces);
  LogicalResult parsePieces(Span text, bool isRaw, bool isFormatted, Exprs &pieces);
  FailureOr<uint32_t> parseField(Span rest, Exprs &pieces);

  // Statements.
  Stmt *makeStmt(Stmt::Kind kind, Span span);
  FailureOr<llvm::SmallVector<StringRef, 2>> parseDecorators();
  FailureOr<FunctionDef *> parseDefinition(ArrayRef<StringRef> decorators);
  LogicalResult parseParameters(FunctionDef &definition);
  LogicalResult parseSuite(Suite &suite);
  LogicalResult parseStatement(Suite &suite);
  LogicalResult parseSimpleStatements(Suite &suite);
  FailureOr<Stmt *> parseSimpleStatement();
  FailureOr<Stmt *> parseAssignment();
  FailureOr<Stmt *> parseIf();
  FailureOr<Stmt *> parseLoop();
  LogicalResult declareTarget(const Expr *target,
                              llvm::SmallVectorImpl<StringRef> *names = nullptr);
  bool opensBlock() const;
  void skipSimpleStatement();
  void skipStatement();

  // A kernel file's top level.
  LogicalResult parseTopLevel();
  LogicalResult parseTopLevelDefinition();
  LogicalResult parseClass(ArrayRef<StringRef> decorators);
  LogicalResult parseMember(FunctionDef &owner);
  LogicalResult parseImport(bool onlyIfNew);
  FailureOr<std::string> parseDottedName();
  void bindConstants(const Expr *target, const Expr *value, Span statement);
  LogicalResult skimCompoundStatement();
  void bind(StringRef name, Binding binding);

  SyntaxTree &tree;
  std::vector<Token> tokens;
  Diagnostic &diagnostic;
  size_t next = 0;
  unsigned depth = 0;

  FunctionDef *function = nullptr;
  /// For each loop around the current token, the names assigned in it so far.
  std::vector<llvm::SetVector<StringRef>> loops;
  llvm::SmallVector<StringRef> loopTargets;
};

} // namespace despina::frontend
