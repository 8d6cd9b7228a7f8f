// The tile dialect: its ops, types and attributes, and the questions everyone asks of a type.

#pragma once

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/TypeUtilities.h"

#include "ir/Dialect.h.inc"
#include "ir/Enums.h.inc"
#define GET_ATTRDEF_CLASSES
#include "ir/Attributes.h.inc"
#define GET_TYPEDEF_CLASSES
#include "ir/Types.h.inc"

namespace despina::tile {

struct GlobalMemory : mlir::SideEffects::Resource::Base<GlobalMemory> {
  llvm::StringRef getName() final { return "global memory"; }
};

struct SharedMemory : mlir::SideEffects::Resource::Base<SharedMemory> {
  llvm::StringRef getName() final { return "shared memory"; }
};

/// Of ops whose every element is an element of an operand, unchanged.
template <typename Op>
struct MovesElements : mlir::OpTrait::TraitBase<Op, MovesElements> {};

/// The one operand whose elements an op moves. Null for any other op.
inline mlir::Value movedBy(mlir::Operation *op) {
  return op && op->hasTrait<MovesElements>() && op->getNumOperands() == 1 ? op->getOperand(0)
                                                                          : nullptr;
}

inline bool isTile(mlir::Type type) { return mlir::isa<mlir::RankedTensorType>(type); }
inline bool isTile(mlir::Value value) { return isTile(value.getType()); }

/// The extents of a tile or a buffer; empty for a scalar.
llvm::ArrayRef<int64_t> shapeOf(mlir::Type type);
inline llvm::ArrayRef<int64_t> shapeOf(mlir::Value value) { return shapeOf(value.getType()); }

/// A scalar or tile like `type`, with its shape and layout, of `element`.
mlir::Type withElement(mlir::Type type, mlir::Type element);
mlir::Type pointeeTypeOf(mlir::Type pointers);
mlir::Type maskTypeOf(mlir::Type type);

/// The size in memory of one element of a scalar, tile or buffer. A boolean takes a byte.
unsigned elementBytes(mlir::Type type);

/// Whether each result element depends only on the operands' elements at the same place, so that
/// all of the op's tiles share a shape and a layout. Operands may also be scalars.
bool isElementwise(mlir::Operation *op);

/// Whether an op, or one inside it, satisfies a predicate.
inline bool anyOp(mlir::Operation *scope, llvm::function_ref<bool(mlir::Operation *)> predicate) {
  auto check = [&](mlir::Operation *op) { return mlir::WalkResult(llvm::failure(predicate(op))); };
  return scope->walk(check).wasInterrupted();
}

/// The same for being of any of these kinds.
template <typename... Ops>
bool holds(mlir::Operation *scope) {
  return anyOp(scope, [](mlir::Operation *op) { return llvm::isa<Ops...>(op); });
}

/// The one function of a kernel's module.
mlir::func::FuncOp kernelOf(mlir::ModuleOp module);

} // namespace despina::tile

#define GET_OP_CLASSES
#include "ir/Ops.h.inc"
