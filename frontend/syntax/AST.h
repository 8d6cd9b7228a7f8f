// The syntax tree. It covers all of Python's grammar, since a branch that is dead at compile time
// may hold anything; what a kernel cannot run becomes an Unsupported node, an error only when
// reached.

#pragma once

#include "frontend/Source.h"

#include "llvm/ADT/APInt.h"
#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/StringSaver.h"

#include <deque>

namespace despina::frontend {

enum class Operator : uint8_t {
  // Binary.
  Add,
  Sub,
  Mul,
  Div,
  FloorDiv,
  Mod,
  Pow,
  MatMul,
  Shl,
  Shr,
  BitAnd,
  BitOr,
  BitXor,
  // Comparisons.
  Eq,
  Ne,
  Lt,
  Le,
  Gt,
  Ge,
  Is,
  IsNot,
  In,
  NotIn,
  // The others.
  And,
  Or,
  Not,
  Neg,
  Pos,
  Invert,
};

StringRef spelling(Operator op);
/// The method that overloads it, such as "__add__", or with `isReflected` "__radd__".
std::string specialName(Operator op, bool isReflected = false);
inline bool isComparison(Operator op) { return op >= Operator::Eq && op <= Operator::NotIn; }

struct FunctionDef;

struct Expr {
  enum class Kind : uint8_t {
    None,
    True,
    False,
    Ellipsis,
    Int,           ///< `integer`
    Float,         ///< `real`
    String,        ///< `text`
    Format,        ///< An f-string: the operands' texts, joined.
    Field,         ///< Of an f-string. operands: value, format. `text` is the letter after `!`.
    Name,          ///< `text`
    Attribute,     ///< operand.`text`
    Subscript,     ///< operands: value, index
    Slice,         ///< operands: start, stop, step
    Call,          ///< operands: callee, arguments...
    Keyword,       ///< `text`=operand as an argument, or **operand if `text` is empty.
    Starred,       ///< *operand
    Tuple,         ///< (operands...), or [operands...] if `text` is "list".
    Dict,          ///< operands: key, value, key, value...
    Comprehension, ///< operands: element, clauses... `text` is as for a Tuple.
    ForClause,     ///< operands: target, iterable. Any other clause is a condition.
    Unary,         ///< `op` operand
    Binary,        ///< operands: left, right
    Chain,         ///< a < b < c: Binary operands, each sharing its right side with the next.
    Logical,       ///< Two or more operands, joined by And or by Or.
    Conditional,   ///< operands: test, then, else
    Named,         ///< `text` := operand
    Unsupported,   ///< `text` says what it is.
  };

  Kind kind;
  Operator op = Operator::Add;
  Span span;
  StringRef text;
  ArrayRef<const Expr *> operands;
  const llvm::APInt *integer = nullptr;
  double real = 0;

  /// What its attributes and subscripts start from: `x` for `x[i].y`.
  const Expr &root() const {
    const Expr *expr = this;
    while (expr->kind == Kind::Attribute || expr->kind == Kind::Subscript)
      expr = expr->operands[0];
    return *expr;
  }
};

struct Stmt;
using Suite = std::vector<const Stmt *>;

struct Stmt {
  enum class Kind : uint8_t {
    Expression, ///< `value`
    Assign, ///< `targets` = `value`, or with `extra` as the annotation. `x += y` is `x = x + y`.
    If,     ///< `value` is the test.
    For,    ///< for `targets` in `value`
    While,  ///< `value` is the test.
    Return, ///< `value`
    Assert, ///< assert `value`, `extra`
    Raise,  ///< `value`, or null
    Break,
    Continue,
    Pass,
    Unsupported, ///< The span is its first word.
  };

  Kind kind;
  Span span;
  llvm::SmallVector<const Expr *, 1> targets;
  const Expr *value = nullptr;
  const Expr *extra = nullptr;
  Suite body;
  Suite otherwise;
  /// Of a loop: each name that its body may assign.
  std::vector<StringRef> assigned;
  bool isAugmented = false; ///< It was written with an operator, as `x += y`.
};

struct Parameter {
  enum class Kind : uint8_t { Plain, Rest, KeywordOnly, RestOfKeywords };
  Kind kind = Kind::Plain;
  StringRef name;
  Span span;
  const Expr *annotation = nullptr;
  const Expr *defaultValue = nullptr;
};

/// A function, or a class of a kernel file, whose `parameters` are its fields.
struct FunctionDef {
  StringRef name;
  Span span; ///< Of its name.
  /// The last word of each decorator: "jit" for `@despina.jit(debug=True)`.
  llvm::SmallVector<StringRef, 2> decorators;
  std::vector<Parameter> parameters;
  Suite body;
  /// The names that it assigns anywhere.
  llvm::DenseSet<StringRef> locals;
  /// The names that it may read after a `for` loop has left them behind.
  llvm::DenseSet<StringRef> readOutsideLoops;
  /// The annotation of each statement `name: annotation`, which holds for all its assignments.
  llvm::DenseMap<StringRef, const Expr *> declarations;
  /// The targets `x[i]` after which nothing reads `x`.
  llvm::DenseSet<const Expr *> unreadTargets;

  // Of a class.
  const Expr *base = nullptr;
  std::vector<const FunctionDef *> methods;
  std::vector<Parameter> constants;

  bool hasDecorator(StringRef word) const { return llvm::is_contained(decorators, word); }
};

/// One top-level statement's effect on one name of a kernel file.
struct Binding {
  enum class Kind : uint8_t {
    Import,     ///< `path`
    Constant,   ///< `value`
    Function,   ///< `function`, which may be an aggregate class.
    TupleClass, ///< `function`
    Skipped,    ///< By a statement that would have to be run.
  };
  Kind kind;
  Span span;
  StringRef path;
  const Expr *value = nullptr;
  const FunctionDef *function = nullptr;
};

/// What a kernel file's top level, if it were run, might do to a name behind its binding's back.
struct Disturbance {
  /// Each includes the one before it.
  enum class Reach : uint8_t {
    None,
    Items,    ///< Change a list inside its value.
    Contents, ///< Change its value, if that is a list.
    Name,     ///< Bind it anew, at any time.
  };
  Reach reach = Reach::None;
  Span span;
};

/// A source and everything parsed from it.
struct SyntaxTree {
  SyntaxTree(StringRef text, StringRef path, unsigned firstLine = 1)
      : source(text, path, firstLine) {}

  Source source;
  std::deque<FunctionDef> functions;
  /// Of a kernel file: each name's bindings, in the order of the text.
  llvm::StringMap<llvm::SmallVector<Binding, 1>> bindings;
  std::vector<Binding> starImports;
  /// The dotted path of each thing that it imports. One that starts with a dot is relative.
  std::vector<std::string> imports;
  bool isImported = false; ///< By another kernel file, which may call any of its functions.
  llvm::StringMap<Disturbance> disturbances;
  /// Each `name` of a statement `module.name = ...`, or "" for a use of `setattr`.
  llvm::StringMap<Span> assignedAttributes;
  /// A use of `globals` or `exec`, which may bind any name.
  std::optional<Span> opaqueCode;

  llvm::BumpPtrAllocator arena; ///< Expressions, their operands and their texts.
  std::deque<Stmt> statements;
  std::deque<llvm::APInt> integers;
};

} // namespace despina::frontend
