// How a pass tells the user what it did to a line, or why it could not. `kernel.explain` shows it.

#pragma once

#include "mlir/IR/Diagnostics.h"
#include "mlir/IR/Operation.h"

namespace despina {

enum class RemarkKind : uint8_t {
  Done,     ///< What was made of the line.
  Refused,  ///< Why a faster way was closed to it.
  Scalar,   ///< A product that does not run on the tensor cores.
  GivenUp,  ///< What the kernel does without, so that it fits.
  Forecast, ///< What the model expects.
};
constexpr llvm::StringLiteral kRemarkKinds[] = {"done", "refused", "scalar", "given up",
                                                "forecast"};

/// Write one short clause in the user's terms: `remark(load) << "16-byte accesses"`.
inline mlir::InFlightDiagnostic remark(mlir::Operation *op, RemarkKind kind = RemarkKind::Done) {
  mlir::InFlightDiagnostic message = mlir::emitRemark(op->getLoc());
  message.getUnderlyingDiagnostic()->getMetadata().emplace_back(kRemarkKinds[size_t(kind)]);
  return message;
}

inline mlir::InFlightDiagnostic refusal(mlir::Operation *op) {
  return remark(op, RemarkKind::Refused);
}

/// One of `kRemarkKinds`.
inline llvm::StringRef kindOf(mlir::Diagnostic &remark) {
  return remark.getMetadata().empty() ? llvm::StringRef(kRemarkKinds[0])
                                      : remark.getMetadata()[0].getAsString();
}

} // namespace despina
