// How a pass tells the user what it did to a line, or why it could not. `kernel.explain` shows it.

#pragma once

#include "mlir/IR/Diagnostics.h"
#include "mlir/IR/Operation.h"

namespace despina {

/// Write one short clause in the user's terms: `remark(load) << "16-byte accesses"`.
inline mlir::InFlightDiagnostic remark(mlir::Operation *op) {
  return mlir::emitRemark(op->getLoc());
}

} // namespace despina
