// Runs a kernel's syntax tree at compile time. What depends only on constants is computed; the rest
// leaves operations behind. Calls are inlined, and a branch that is not taken is never looked at.
//
// Each part has its file: EvaluateExpression, EvaluateStatement, EvaluateLoop, EvaluateCall,
// EvaluateName, EvaluateMember (attributes and subscripts), Text and HostBridge.

#pragma once

#include "frontend/builtins/Builtin.h"
#include "frontend/builtins/Library.h"
#include "frontend/evaluate/Flow.h"

namespace despina {
struct KernelOptions;
} // namespace despina

namespace despina::frontend {

/// A function that is ready to run.
struct Callee {
  const FunctionDef *definition = nullptr;
  /// Where its globals are: in this file, or else with the host under this handle.
  const SyntaxTree *file = nullptr;
  HostHandle handle = 0;
  const std::vector<HostValue> *defaults = nullptr;
};

class Evaluator {
public:
  /// A kernel file has no host.
  Evaluator(mlir::MLIRContext &context, Host *host, const KernelOptions &options);

  Builder builder;
  const KernelOptions &options;
  const Library &library = Library::get();

  /// A FileFunction, or a host's function, which is parsed on first use.
  FailureOr<Callee> load(const Val &function);
  /// One value for each parameter, in order. A `*rest` parameter gets a tuple.
  FailureOr<std::vector<Passed>> bind(const Callee &callee, ArrayRef<Passed> arguments);
  FailureOr<Val> run(const Callee &callee, ArrayRef<Passed> parameters);
  FailureOr<Val> call(const Val &function, ArrayRef<Passed> arguments);
  /// With positional arguments.
  FailureOr<Val> callWith(const Val &function, ArrayRef<Val> arguments);

  FailureOr<Val> applyBinary(Operator op, const Val &left, const Val &right);
  /// A boolean if that is known at compile time, or else an int1 Tensor.
  FailureOr<Val> truthOf(const Val &value);
  /// Nothing if `object` has no such attribute.
  FailureOr<std::optional<Val>> findAttribute(const Val &object, StringRef name);
  FailureOr<Val> attribute(const Val &object, StringRef name);

  /// Python's `format`, after the `conversion` 'r' or 's' if any. A run-time value gives a Text.
  FailureOr<Val> format(const Val &value, StringRef conversion = "s", StringRef specification = "");

  /// Has the host apply one of Python's own functions, such as "builtins.len", to its objects.
  FailureOr<Val> askPython(const llvm::Twine &function, ArrayRef<Val> arguments);
  FailureOr<Val> fromHost(const HostValue &value);
  StringRef save(StringRef text) { return strings.save(text); }
  void print(StringRef line);

private:
  struct Frame {
    Frame(const Callee &callee, Builder &builder) : callee(callee), flow(builder) {}

    Callee callee;
    Flow flow;
    /// It follows Python's rules throughout: a variable stays a constant, and every loop unrolls.
    bool isConstexpr = false;
    /// Its operations and errors are placed at the user's call.
    bool isPrelude = false;
    /// False where an assignment by `:=` would be lost.
    bool mayAssign = true;
    /// Of a file's top level: only what is bound before this offset is visible.
    uint32_t visibleBefore = UINT32_MAX;
    /// The variables of the comprehensions in progress.
    llvm::SmallVector<std::pair<StringRef, Val>> comprehended;
  };

  /// Marks one expression or statement as being evaluated.
  class Visit {
  public:
    Visit(Evaluator &evaluator, Span span);
    ~Visit();
    LogicalResult checkLimits();

  private:
    Evaluator &evaluator;
    Span outer;
  };
  Span placeOf(Span span) const { return frame->isPrelude ? builder.span : span; }

  // Expressions.
  FailureOr<Val> evaluate(const Expr &expr);
  FailureOr<std::vector<Val>> evaluateItems(ArrayRef<const Expr *> items);
  FailureOr<Val> evaluateLiteral(const Expr &expr);
  FailureOr<Val> evaluateSequence(const Expr &expr);
  FailureOr<Val> evaluateFormat(const Expr &expr);
  FailureOr<Val> evaluateMember(const Expr &expr);
  FailureOr<Val> evaluateUnary(const Expr &expr);
  FailureOr<Val> evaluateBinary(const Expr &expr);
  FailureOr<Val> evaluateChain(const Expr &expr);
  FailureOr<Val> evaluateLogical(const Expr &expr, bool onlyTruth);
  FailureOr<Val> evaluateNamed(const Expr &expr);
  FailureOr<Val> compareIdentity(const Val &left, const Val &right);
  FailureOr<Val> evaluateConditional(const Expr &expr);
  LogicalResult comprehend(const Expr &element, ArrayRef<const Expr *> clauses,
                           std::vector<Val> &results);
  FailureOr<Val> evaluateTruth(const Expr &expr);
  /// The same, but a tile is an error.
  FailureOr<Val> evaluateCondition(const Expr &expr);

  // Calls.
  FailureOr<Val> evaluateCall(const Expr &expr);
  /// As `evaluateCall` and `call`, but the result may be a Perhaps.
  FailureOr<Val> evaluateUnusedCall(const Expr &expr);
  FailureOr<Val> invoke(const Val &function, ArrayRef<Passed> arguments);
  /// The value in a Perhaps, where the program stops if it has none; any other value as it is.
  Val demand(const Val &value);
  FailureOr<Val> defaultFor(const Callee &callee, size_t index);
  FailureOr<Val> construct(const Record &tupleClass, ArrayRef<Passed> arguments);

  // Names, attributes and subscripts.
  FailureOr<Val> lookup(StringRef name);
  FailureOr<std::optional<Val>> findGlobal(StringRef name);
  FailureOr<Val> resolve(const SyntaxTree &file, StringRef name, const Binding &binding);
  LogicalResult checkUndisturbed(const SyntaxTree &file, StringRef name, const Val &value);
  /// Evaluates an expression that stands outside any function's body.
  FailureOr<Val> evaluateOutside(const Callee &scope, const Expr &expr, uint32_t visibleBefore);
  std::optional<Val> methodOf(StringRef space, const Val &receiver, StringRef name) const;
  std::optional<Val> tensorAttribute(Tensor tensor, StringRef name);
  std::optional<Val> typeAttribute(const TypeVal &type, StringRef name) const;
  std::optional<Val> recordAttribute(const Val &value, StringRef name) const;
  FailureOr<Val> subscript(const Val &object, const Val &index);
  FailureOr<Val> subscriptTensor(Tensor tensor, ArrayRef<Val> indices);

  // Statements.
  LogicalResult execute(const Suite &suite);
  LogicalResult execute(const Stmt &stmt);
  LogicalResult executeExpression(const Stmt &stmt);
  LogicalResult executeAssign(const Stmt &stmt);
  LogicalResult executeIf(const Stmt &stmt);
  LogicalResult executeReturn(const Stmt &stmt);
  LogicalResult executeAssert(const Stmt &stmt);
  LogicalResult executeRaise(const Stmt &stmt);
  LogicalResult executeFor(const Stmt &stmt);
  LogicalResult executeRange(const Stmt &stmt, const Record &range);
  FailureOr<Val> outlive(StringRef name, const Val &before, const Val &last, Tensor runs);
  LogicalResult executeWhile(const Stmt &stmt);
  using Setter = llvm::function_ref<void(StringRef, Val)>;
  LogicalResult unpack(const Expr &target, const Val &value, Setter set);
  LogicalResult assign(const Expr &target, const Val &value);
  /// What a plain assignment or a `return` makes of a value: its numbers become run-time scalars.
  Val decay(const Val &value);

  // The host.
  template <typename T>
  FailureOr<T> ask(llvm::Expected<T> answer);
  FailureOr<std::optional<Val>> fromHost(llvm::Expected<std::optional<HostValue>> answer);
  FailureOr<HostValue> toHost(const Val &value);
  FailureOr<Callee> loadFromHost(HostObject function);
  FailureOr<Val> callHost(const HostValue &function, ArrayRef<Passed> arguments);
  FailureOr<Val> applyHostBinary(Operator op, const Val &left, const Val &right);

  Host *host;
  Frame *frame = nullptr;
  unsigned callDepth = 0;
  unsigned evaluationDepth = 0;

  struct HostFunction {
    std::unique_ptr<SyntaxTree> tree;
    std::optional<std::vector<HostValue>> defaults;
    llvm::StringMap<std::optional<Val>> globals;
  };
  std::map<HostHandle, HostFunction> hostFunctions;
  llvm::DenseMap<const Binding *, Val> fileConstants;
  llvm::BumpPtrAllocator arena;
  llvm::UniqueStringSaver strings{arena};
};

/// Whether an annotation is `tl.constexpr`, however that was imported or quoted.
bool isConstexprAnnotation(const Expr *annotation);

} // namespace despina::frontend
