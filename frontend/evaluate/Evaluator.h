// Runs a kernel's syntax tree at compile time. What depends only on constants is computed; the rest
// leaves operations behind. Calls are inlined, and a branch that is not taken is never looked at.
//
// Each part has its file: EvaluateExpression, EvaluateStatement, EvaluateLoop, EvaluateCall,
// EvaluateName, EvaluateMember (attributes and subscripts), Text and HostBridge.
// Assignments, Aggregates, Imports and Watch have theirs too.

#pragma once

#include "frontend/builtins/Builtin.h"
#include "frontend/builtins/Library.h"
#include "frontend/evaluate/Flow.h"

namespace despina {
struct KernelOptions;
} // namespace despina

namespace despina::frontend {

class Neighbours;

/// A function that is ready to run.
struct Callee {
  const FunctionDef *definition = nullptr;
  /// Where its globals are: in this file, or else with the host under this handle.
  const SyntaxTree *file = nullptr;
  HostHandle handle = 0;
  const std::vector<HostValue> *defaults = nullptr;
  bool followsPython = false; ///< See `Frame::isConstexpr`.
  bool constructs = false;    ///< It is an `__init__`, which fills in `self` and returns it.
};

class Evaluator {
public:
  /// A kernel file has neighbours, and no host.
  Evaluator(mlir::MLIRContext &context, Host *host, const Neighbours *neighbours,
            const KernelOptions &options);

  Builder builder;
  const KernelOptions &options;
  const Library &library = Library::get();
  const Record *watcher = nullptr; ///< See `compileToTileIR`.

  /// A FileFunction, or a host's function, which is parsed on first use.
  FailureOr<Callee> load(const Val &function);
  /// One value for each parameter, in order. A `*rest` parameter gets a tuple, and `**rest` a Dict.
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

  /// Whether one aggregate class is another, or inherits from it.
  FailureOr<bool> derivesFrom(Val aggregateClass, const Val &base);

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
    /// A variable's known value has decided a branch. Results then decay, as they would had it been
    /// decided at run time.
    bool hasFoldedBranch = false;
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
  FailureOr<Val> evaluateDict(const Expr &expr);
  FailureOr<Val> evaluateFormat(const Expr &expr);
  FailureOr<Val> evaluateMember(const Expr &expr);
  FailureOr<Val> evaluateUnary(const Expr &expr);
  FailureOr<Val> evaluateBinary(const Expr &expr);
  FailureOr<Val> applyPower(const Val &base, const Val &exponent);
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
  FailureOr<Val> evaluateUnusedCall(const Expr &expr, bool isStatement);
  FailureOr<Val> invoke(const Val &function, ArrayRef<Passed> arguments);
  FailureOr<Val> inlineCall(const Callee &callee, ArrayRef<Passed> arguments);
  FailureOr<Val> callObject(const Val &object, ArrayRef<Passed> arguments);
  /// The value in a Perhaps, where the program stops if it has none; any other value as it is.
  Val demand(const Val &value);
  FailureOr<Val> defaultFor(const Callee &callee, size_t index);
  FailureOr<Val> construct(const Record &tupleClass, ArrayRef<Passed> arguments);
  /// Gives each argument to its parameter. What no argument fills is left without a name.
  FailureOr<std::vector<Passed>> match(StringRef callee, ArrayRef<Parameter> parameters,
                                       ArrayRef<Passed> arguments);

  // Aggregates.
  struct Field {
    StringRef name;
    StringRef annotation; ///< Its last word, such as "tensor" or "constexpr".
  };
  struct Member {
    Val value;
    StringRef decorator; ///< "staticmethod", "classmethod", "property" or empty.
  };
  FailureOr<std::optional<Val>> baseOf(const FileFunction &aggregateClass);
  FailureOr<std::vector<Field>> fieldsOf(const Val &aggregateClass);
  FailureOr<std::optional<Member>> memberOf(const Val &aggregateClass, StringRef name);
  /// Of an aggregate or its class.
  FailureOr<std::optional<Val>> aggregateAttribute(const Val &object, StringRef name);
  FailureOr<Val> constructAggregate(const Val &aggregateClass, ArrayRef<Passed> arguments);
  FailureOr<Val> readAggregate(HostObject instance);
  /// Puts the fields in order, and checks each against its annotation.
  FailureOr<Val> completeAggregate(const Record &partial);
  /// Nothing if `object` is no aggregate, lacks the method, or answers `NotImplemented`.
  FailureOr<std::optional<Val>> callSpecial(const Val &object, const llvm::Twine &name,
                                            ArrayRef<Val> arguments = {});
  FailureOr<Val> applyOverloaded(Operator op, const Val &left, const Val &right);

  // Names, attributes and subscripts.
  FailureOr<Val> lookup(StringRef name);
  FailureOr<std::optional<Val>> findGlobal(StringRef name);
  FailureOr<std::optional<Val>> findInFile(const SyntaxTree &file, StringRef name,
                                           uint32_t visibleBefore = UINT32_MAX);
  FailureOr<Val> resolve(const SyntaxTree &file, StringRef name, const Binding &binding);
  /// What a dotted path names in a kernel file, or nothing if it is not in the language or beside
  /// it.
  FailureOr<std::optional<Val>> findImport(const SyntaxTree &importer, const Binding &statement);
  FailureOr<std::optional<Val>> findSubmodule(StringRef stem, StringRef name);
  FailureOr<std::optional<Val>> moduleAttribute(FileModule module, StringRef name);
  /// What `from module import *` binds to `name`.
  FailureOr<std::optional<Val>> findExported(FileModule module, StringRef name);
  LogicalResult checkImported(const SyntaxTree &file, StringRef name, const Val &value);
  LogicalResult checkUndisturbed(const SyntaxTree &file, StringRef name, const Val &value);
  /// Evaluates an expression that stands outside any function's body.
  FailureOr<Val> evaluateOutside(const Callee &scope, const Expr &expr, uint32_t visibleBefore);
  std::optional<Val> methodOf(StringRef space, const Val &receiver, StringRef name) const;
  std::optional<Val> tensorAttribute(Tensor tensor, StringRef name);
  std::optional<Val> typeAttribute(const TypeVal &type, StringRef name) const;
  std::optional<Val> recordAttribute(const Val &value, StringRef name) const;
  FailureOr<Val> subscript(const Val &object, const Val &index);

  // Statements.
  LogicalResult execute(const Suite &suite);
  LogicalResult execute(const Stmt &stmt);
  LogicalResult showToWatcher(const Expr &target);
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

  // Assignments.
  using Setter = llvm::function_ref<LogicalResult(const Expr &target, const Val &value)>;
  LogicalResult unpack(const Expr &target, const Val &value, Setter set);
  /// With `decays`, as a plain assignment does it; otherwise constants stay what they are.
  LogicalResult assign(const Expr &target, const Val &value, bool decays = false);
  /// Gives the part `x[i]` or `self.name` the value that `compute` returns, which may read it
  /// first.
  using Update = llvm::function_ref<FailureOr<Val>(llvm::function_ref<FailureOr<Val>()> read)>;
  LogicalResult assignItems(const Expr &target, Update compute);
  LogicalResult assignField(const Expr &target, Update compute);
  bool isDeclaredConstexpr(StringRef name) const;
  /// What a plain assignment makes of a value: its numbers become run-time scalars.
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
  const Neighbours *neighbours;
  Frame *frame = nullptr;
  unsigned callDepth = 0;
  unsigned evaluationDepth = 0;

  struct HostFunction {
    std::unique_ptr<SyntaxTree> tree;
    std::optional<std::vector<HostValue>> defaults;
    bool followsPython = false;
    llvm::StringMap<std::optional<Val>> globals;
  };
  std::map<HostHandle, HostFunction> hostFunctions;
  llvm::DenseMap<const Binding *, Val> fileConstants;
  /// The imports being followed, which a cycle of them must pass over.
  llvm::SmallVector<const Binding *> openImports;
  llvm::BumpPtrAllocator arena;
  llvm::UniqueStringSaver strings{arena};
};

/// Whether Triton's builtins pass its compiler along under this name. Here it is None, and ignored.
inline bool isCompilerArgument(StringRef name) {
  return name == "_semantic" || name == "_builder" || name == "_generator";
}

/// Whether an annotation is `tl.constexpr`, however that was imported or quoted.
bool isConstexprAnnotation(const Expr *annotation);

} // namespace despina::frontend
