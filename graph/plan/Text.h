// Pieces of a kernel's source: expressions that know their type, names, and indented lines.

#pragma once

#include "graph/kernel/Tiling.h"

#include "llvm/ADT/StringSet.h"

namespace despina::graph {

struct Expression {
  std::string text;
  mlir::Type type;
  Precedence precedence = Precedence::Primary;
  /// Whether it is a bare number, which has its type only beside a value that does.
  bool isLiteral = false;

  static Expression number(mlir::Attribute value, mlir::Type type);
  static Expression identityOf(const Combiner &combiner, mlir::Type type);
  static Expression apply(const Function &function, mlir::Type type,
                          llvm::ArrayRef<Expression> operands);

  /// In brackets if it binds less tightly than `least`.
  std::string within(Precedence least) const;
  /// Followed by a subscript or a method.
  Expression then(const llvm::Twine &suffix) const;
  Expression to(mlir::Type wanted) const;
  /// Never a bare number.
  Expression typed() const;
  /// From a tile with the dimensions `from` to one that broadcasts to `to`.
  Expression arranged(llvm::ArrayRef<Axis> from, llvm::ArrayRef<Axis> to) const;
};

/// As in `tl.float32`.
std::string nameOf(mlir::Type type);
/// As in `(8, 64)`.
std::string tupleOf(llvm::ArrayRef<int64_t> numbers);

/// Gives out identifiers, each once.
class Names {
public:
  Names();
  std::string fresh(llvm::StringRef wish);

private:
  llvm::StringMap<unsigned> taken;
};

/// A function's body, while it is written.
class Writer {
public:
  /// Unless it `isDescriptive`, kernels that compute alike read alike.
  Writer(const Graph &graph, bool isDescriptive) : graph(graph), isDescriptive(isDescriptive) {}

  void line(const llvm::Twine &text);
  /// Gives the expression a name.
  Expression define(llvm::StringRef wish, const Expression &value);
  std::string nameFor(TensorId id) const { return isDescriptive ? graph.nameOf(id).str() : "t"; }
  /// The parameter for a tensor's memory, or for a symbol.
  std::string pointer(TensorId id);
  std::string symbol(unsigned number);
  std::string size(Index index);

  const Graph &graph;
  const bool isDescriptive;
  Names names;
  std::string body;
  unsigned indent = 1;
  /// Parameters, by the host's names for their arguments.
  llvm::MapVector<std::string, std::string, std::map<std::string, unsigned>> pointers, symbols;
  llvm::SmallSetVector<const Combiner *, 2> combiners; ///< Those that need a function.
  bool asserts = false;
};

/// The host's name for the memory of a tensor.
std::string bufferOf(const Graph &graph, TensorId id);

} // namespace despina::graph
