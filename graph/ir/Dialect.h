// The graph dialect, which graph/ir/Ops.td describes. Passes read and write its ops as `Form`s.

#pragma once

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/AffineExpr.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpDefinition.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include "graph/Dialect.h.inc"

#define GET_ATTRDEF_CLASSES
#include "graph/Attributes.h.inc"
#define GET_TYPEDEF_CLASSES
#include "graph/Types.h.inc"
#define GET_OP_CLASSES
#include "graph/Ops.h.inc"
