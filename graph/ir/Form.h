// A graph op as plain data, with its expressions in the algebra of Index.h. A pass reads an op as
// a form, changes that, and makes a new op of it.

#pragma once

#include "graph/ir/Index.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinOps.h"

namespace despina::graph {

/// On the module: for each symbol, its least and its likely value.
constexpr llvm::StringLiteral kSymbolsAttr = "graph.symbols";

/// Which op it is.
enum class Kind : uint8_t {
  Input,
  Constant,
  Index,
  State,
  Map,
  Choose,
  Reduce,
  Scan,
  Gather,
  Carry,
  Leave,
  Output,
  Scatter,
  Call
};

/// An operand, and the indices at which it is read.
struct Read {
  mlir::Value tensor;
  Indices at;

  bool uses(Index variable) const;
  bool operator==(const Read &) const = default;
};

struct Form {
  Kind kind;
  llvm::StringRef function; ///< Or the buffer of an input or an output.
  Indices sizes;
  mlir::Type element;
  llvm::SmallVector<Read, 2> reads;
  mlir::Location location;
  Indices over;
  Indices indices; ///< The conditions after `where`, or the expression of an `index`.
  Indices strides;
  mlir::Attribute
      value; ///< A constant's number, a scan's dimension, or a call's or a state's number.
  bool tf32 = false;
  bool peaked = false;

  static Form of(mlir::Operation *op);
  static Form of(mlir::Value tensor) { return of(tensor.getDefiningOp()); }
  mlir::Value create(mlir::OpBuilder &builder) const;

  /// Those of the result's dimensions, and then those of `over`.
  Indices variables() const;
  /// The result's own element, as an op of the same sizes reads it.
  Indices identity() const { return Indices(llvm::ArrayRef(variables()).take_front(sizes.size())); }
  Indices overVariables() const {
    return Indices(llvm::ArrayRef(variables()).drop_front(sizes.size()));
  }
  bool uses(Index variable) const;
  /// Puts `values[i]` for variable `i` in every read and condition.
  void substitute(llvm::ArrayRef<Index> values);

  bool isMap(llvm::StringRef name) const { return kind == Kind::Map && function == name; }
  /// The operands of a reduction, less its peak.
  llvm::ArrayRef<Read> factors() const { return llvm::ArrayRef(reads).drop_back(peaked); }
  unsigned scanned() const { return mlir::cast<mlir::IntegerAttr>(value).getInt(); }
};

mlir::Type elementOf(mlir::Value tensor);
/// f16 or bf16.
inline bool isHalf(mlir::Type type) { return type.isF16() || type.isBF16(); }
/// The type in which a kernel computes with `type`.
mlir::Type widened(mlir::Type type);
inline unsigned bytesOf(mlir::Type type) { return (type.getIntOrFloatBitWidth() + 7) / 8; }

/// What an `IndexPool` for this module is made from.
std::vector<IndexPool::Symbol> symbolsOf(mlir::ModuleOp module);
void eraseUnused(mlir::ModuleOp module);

} // namespace despina::graph
