// Emits IR for typed values: constants, casts, broadcasting and arithmetic, by the language's
// rules. Operations on scalar constants fold, so `n = 4 * BLOCK` can still size a tile.

#pragma once

#include "frontend/Val.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/Matchers.h"

namespace despina::frontend {

class Builder {
public:
  explicit Builder(mlir::MLIRContext &context);

  /// The user's code that is being evaluated. Errors and new operations are placed there.
  Span span;
  Diagnostic diagnostic;
  Complaint error() { return complain(diagnostic, span); }
  Complaint error(Span at) { return complain(diagnostic, at); }

  void spend(uint64_t work) { steps += work; }
  LogicalResult checkBudget();

  // Blocks and operations. Operations go at the end of the current block.

  mlir::OpBuilder ir;
  mlir::Block *kernelBody = nullptr;
  mlir::Location location();

  template <typename Op, typename... Arguments>
  Op create(Arguments &&...arguments) {
    ++operations;
    return Op::create(ir, location(), std::forward<Arguments>(arguments)...);
  }
  template <typename Op, typename... Arguments>
  void createIn(mlir::Block *block, Arguments &&...arguments) {
    mlir::OpBuilder::InsertionGuard guard(ir);
    ir.setInsertionPointToEnd(block);
    create<Op>(std::forward<Arguments>(arguments)...);
  }
  /// An operation with one result, or the constant that it comes to.
  template <typename Op, typename... Arguments>
  Tensor emit(DType type, Arguments &&...arguments) {
    return {foldIfConstant(create<Op>(std::forward<Arguments>(arguments)...)), type};
  }

  /// A block that belongs to no operation yet.
  mlir::Block *newBlock();
  Tensor addArgument(mlir::Block *block, Tensor like);
  Tensor addArgument(mlir::Block *block, DType type);
  /// Makes `block` current, and returns the one to give `leave`, which returns `block`.
  FailureOr<mlir::Block *> enter(mlir::Block *block);
  mlir::Block *leave(mlir::Block *parent);
  void adopt(mlir::Region &region, mlir::Block *block);
  template <typename Terminator, typename... Arguments>
  void adopt(mlir::Region &region, mlir::Block *block, Arguments &&...arguments) {
    createIn<Terminator>(block, std::forward<Arguments>(arguments)...);
    adopt(region, block);
  }

  /// The scalars before this point in an `and` or an `or`, each with the truth for which Python
  /// would not get here. Nothing is required then: `i < n and x[i] > 0`.
  llvm::SmallVector<std::pair<Tensor, bool>> shortCircuits;
  /// Stops the program, on a GPU too, unless the boolean `holds`.
  void require(const Val &holds, const llvm::Twine &message);

  // Types and constants.

  mlir::Type typeOf(DType element, ArrayRef<int64_t> shape = {});
  LogicalResult checkShape(ArrayRef<int64_t> shape);
  LogicalResult checkHasValues(DType type);

  /// The type that a number has by itself: 1 is an int32, 2**31 a uint32, 1e300 a float64.
  static std::optional<DType> typeOfLiteral(const Val &value);
  static bool holds(DType type, const Val &number);
  /// An integer that `type` does not hold wraps.
  Tensor constant(const Val &number, DType type);
  Tensor constant(std::signed_integral auto number, DType type) {
    return constant(Val::integer(number), type);
  }
  Tensor zeroLike(Tensor like);
  FailureOr<Tensor> toTensor(const Val &value);
  /// The number that a scalar is known to be; any other value as it is.
  Val folded(const Val &value) const;

  // Shapes.

  Tensor splat(Tensor scalar, ArrayRef<int64_t> shape);
  /// To a shape of as many elements, which may be a scalar's.
  Tensor reshape(Tensor value, ArrayRef<int64_t> shape);
  FailureOr<Tensor> broadcastTo(Tensor value, ArrayRef<int64_t> shape);
  LogicalResult broadcast(llvm::MutableArrayRef<Tensor> values);
  Tensor arange(int64_t start, int64_t size);
  /// `value`, a vector, laid along `axis` of `rank` axes.
  Tensor alongAxis(Tensor value, size_t axis, size_t rank);
  Tensor slice(Tensor value, ArrayRef<int64_t> starts, ArrayRef<int64_t> steps,
               ArrayRef<int64_t> sizes);
  Tensor flip(Tensor value, size_t axis);
  Tensor concat(Tensor first, Tensor second, size_t axis);
  Tensor permute(Tensor value, ArrayRef<int64_t> order);

  // Casts.

  struct CastOptions {
    bool towardZero = false;
  };
  FailureOr<Tensor> cast(Tensor value, DType to, CastOptions options);
  FailureOr<Tensor> cast(Tensor value, DType to) { return cast(value, to, CastOptions()); }
  FailureOr<Tensor> bitcast(Tensor value, DType to);

  // Arithmetic. An operand is a Tensor or a number.

  enum class Purpose : uint8_t {
    Arithmetic,
    Division,
    Ordering, ///< A literal may lie outside the others' range, so that a byte compares with 300.
  };
  /// Gives the operands their common type and shape. `what` names the operation in errors.
  FailureOr<llvm::SmallVector<Tensor, 3>> promote(StringRef what, ArrayRef<Val> operands,
                                                  Purpose purpose = Purpose::Arithmetic);
  FailureOr<Tensor> binary(Operator op, const Val &left, const Val &right);
  FailureOr<Tensor> unary(Operator op, Tensor value);
  FailureOr<Tensor> select(Tensor condition, const Val &ifTrue, const Val &ifFalse);
  FailureOr<Tensor> extremum(const Val &x, const Val &y, bool isMaximum, bool propagatesNaN);

private:
  mlir::Value foldIfConstant(mlir::Operation *op);
  FailureOr<Tensor> castFloat(Tensor value, DType to, bool towardZero);
  FailureOr<Tensor> offsetPointer(Operator op, Tensor pointer, const Val &offset);
  FailureOr<Tensor> compare(Operator op, Tensor a, Tensor b);
  FailureOr<Tensor> integerBinary(Operator op, Tensor a, Tensor b, bool shiftsInSign);
  FailureOr<Tensor> floatBinary(Operator op, Tensor a, Tensor b);

  /// Owns the blocks that no operation has adopted, so that an error can leave them as they are.
  mlir::Region unadopted;
  unsigned regionDepth = 0;
  uint64_t steps = 0;
  uint64_t operations = 0;
  Span locatedSpan;
  mlir::LocationAttr locatedAt;
};

/// Evaluation leaves values behind that nothing uses: constants, and tiles made only for their
/// type.
void eraseUnusedValues(mlir::Block &block);

} // namespace despina::frontend
